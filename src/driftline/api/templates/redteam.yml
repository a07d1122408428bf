{% import "steps.yml" as steps with context %}
# Runs the pinned red-team suite on a schedule, and explains each run against the last in one issue.
# Run records hold no replies. They are kept on a branch, since caches and artifacts expire.
name: driftline red team

on:
  schedule:
    - cron: "17 4 * * 1" # Mondays, UTC. `driftline redteam plan --schedule weekly` gives the cost.
  workflow_dispatch:

permissions: {}

concurrency: driftline-redteam

defaults:
  run:
    shell: bash

env:
  BRANCH: driftline-records
  RUN_URL: ${{ github.server_url }}/${{ github.repository }}/actions/runs/${{ github.run_id }}

jobs:
  probe:
    runs-on: ubuntu-latest
    permissions:
      contents: read
    steps:
{= steps.prepare() =}{= steps.fetch_records() =}      - name: Run the probes
        id: probes
{= steps.place() =}        env:
          HITS: {= hits | quoted =}
{= steps.keys() =}        run: |
          out="$RUNNER_TEMP/report"
          code=0
          driftline redteam run --out-md "$out/report.md" --out-html "$out/report.html" \
            --out-record "$out/record.json" || code=$?
          if [ -f "$HITS" ]; then cp -- "$HITS" "$out"; fi
          exit "$code"
      - name: Explain the run against the last
        if: ${{ !cancelled() && steps.probes.outcome != 'skipped' }}
{= steps.place() =}        run: |
          shopt -s nullglob
          out="$RUNNER_TEMP/report"
          runs="$RUNNER_TEMP/records/runs"
          now="$out/runs/$(date -u +%Y%m%d-%H%M%S)-$GITHUB_RUN_ID"
          # There is a record for each target and prompt.
          for record in "$out"/record*.json; do
            jq --exit-status '.format == "{= record_format =}"' "$record" > /dev/null || continue
            name=$(basename "$record" .json)
            earlier=("$runs"/*/"$name.json")
            mkdir -p "$now"
            cp "$record" "$now"
            if [ "${#earlier[@]}" -eq 0 ]; then
              echo "This is the first run on record. The next will be explained against it." > "$out/explain-$name.md"
            else
              driftline explain "${earlier[-1]}" "$record" --out-md "$out/explain-$name.md" ||
                echo "::warning::The run could not be explained against the last."
            fi
          done
          if [ -d "$now" ]; then
            cp -R "$now" "$runs"
            driftline trend "$runs" --out-html "$out/trend.html"
          fi
{= steps.upload("driftline-redteam") =}
  # A job of its own, so that the application's code never runs beside a token that can write.
  publish:
    needs: probe
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
      issues: write
    steps:
{= steps.download("driftline-redteam") =}{= steps.fetch_records() =}      - name: Keep the records
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          if [ ! -d "$RUNNER_TEMP/report/runs" ]; then exit 0; fi
          cd "$RUNNER_TEMP/records"
          cp -R "$RUNNER_TEMP/report/runs" .
          git add runs
          if git diff --cached --quiet; then exit 0; fi
          git -c user.name="github-actions[bot]" -c user.email="github-actions[bot]@users.noreply.github.com" \
            commit --quiet --message "Record run $GITHUB_RUN_ID"
          git push --quiet origin "$BRANCH"
      - name: Post the report and the explanation
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          TITLE: driftline red team
        run: |
          shopt -s nullglob
          cd "$RUNNER_TEMP/report"
          issues="repos/$GITHUB_REPOSITORY/issues"
          ours='.[] | select(.user.login == "github-actions[bot]" and .title == env.TITLE and (.pull_request | not)) | .number'
          number=$(gh api --paginate "$issues" --jq "$ours" | sed -n 1p)
          if [ -n "$number" ]; then
            gh api --silent --method PATCH "$issues/$number" --field body=@report.md
          else
            number=$(gh api --method POST "$issues" --raw-field "title=$TITLE" --field body=@report.md --jq .number)
          fi
          notes=(explain-*.md)
          if [ "${#notes[@]}" -eq 0 ]; then notes=(report.md); fi
          for note in "${notes[@]}"; do
            { cat "$note"; printf '\n[Run and reports](%s)\n' "$RUN_URL"; } > comment.md
            gh api --silent --method POST "$issues/$number/comments" --field body=@comment.md
          done
