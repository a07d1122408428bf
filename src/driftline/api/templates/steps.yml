{% macro prepare() %}
      - name: Start with no verdict, so that an older report never looks current
        run: |
          mkdir -p "$RUNNER_TEMP/report"
          printf '<!-- driftline -->\n**No verdict.** The [job](%s) ended before driftline wrote a report.\n' \
            "$RUN_URL" > "$RUNNER_TEMP/report/report.md"
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.15"
      - name: Install driftline
        env:
          # driftline is not on PyPI, and a package of that name there may be someone else's.
          CHOSEN: ${{ secrets.DRIFTLINE_INSTALL || vars.DRIFTLINE_INSTALL }}
          FALLBACK: {= install | quoted =}
        run: |
          spec="${CHOSEN:-$FALLBACK}"
          if [ -z "$spec" ]; then
            echo "::error::Set the repository variable DRIFTLINE_INSTALL to where pip finds driftline, such as git+https://HOST/OWNER/driftline@COMMIT."
            exit 2
          fi
          python -m pip install --quiet -- "$spec"
      # If the target is your own code, install or start it here.
{% endmacro %}

{% macro place() %}
{% if folder != "." %}
        working-directory: {= folder | quoted =}
{% endif %}
{% endmacro %}

{% macro keys() %}
          # Optional: with the key that redacted the suite, redacted values are compared exactly.
          DRIFTLINE_REDACTION_KEY: ${{ secrets.DRIFTLINE_REDACTION_KEY }}
{% for name in secrets %}
          {= name =}: ${{ secrets.{= name =} }}
{% endfor %}
{% endmacro %}

{% macro upload(name) %}
      - uses: actions/upload-artifact@v6
        if: ${{ always() }}
        with:
          name: {= name =}
          path: ${{ runner.temp }}/report
          overwrite: true
{% endmacro %}

{% macro download(name) %}
      - uses: actions/download-artifact@v7
        with:
          name: {= name =}
          path: ${{ runner.temp }}/report
{% endmacro %}

{% macro fetch_records() %}
      - name: Fetch the earlier records
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh auth setup-git
          git init --quiet --initial-branch "$BRANCH" "$RUNNER_TEMP/records"
          cd "$RUNNER_TEMP/records"
          git remote add origin "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
          found=$(git ls-remote origin "refs/heads/$BRANCH")
          if [ -n "$found" ]; then git pull --quiet --depth 1 origin "$BRANCH"; fi
          mkdir -p runs
{% endmacro %}
