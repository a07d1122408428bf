{% import "steps.yml" as steps with context %}
# Gates each pull request on a driftline suite, and keeps one comment up to date.
name: driftline gate

on: pull_request

permissions: {}

concurrency:
  group: driftline-gate-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  RUN_URL: ${{ github.server_url }}/${{ github.repository }}/actions/runs/${{ github.run_id }}

jobs:
  gate:
    runs-on: ubuntu-latest
    permissions:
      contents: read
    steps:
{= steps.prepare() =}      - name: Run the suite
{= steps.place() =}        env:
          SUITE: {= suite | quoted =}
{= steps.keys() =}        run: |
          out="$RUNNER_TEMP/report"
          driftline eval --out-md "$out/report.md" --out-html "$out/report.html" \
            --out-junit "$out/junit.xml" --out-record "$out/record.json" -- "$SUITE"
{= steps.upload("driftline-gate") =}
  # A job of its own, so that the pull request's code never runs beside a token that can write.
  comment:
    needs: gate
    # A fork's token is read-only. Its report is in the summary of the job above.
    if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ubuntu-latest
    permissions:
      pull-requests: write
    steps:
{= steps.download("driftline-gate") =}      - name: Write or update the comment
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          issues="repos/$GITHUB_REPOSITORY/issues"
          ours='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith("<!-- driftline -->"))) | .id'
          id=$(gh api --paginate "$issues/$NUMBER/comments" --jq "$ours" | sed -n 1p)
          if [ -n "$id" ]; then request=(PATCH "$issues/comments/$id"); else request=(POST "$issues/$NUMBER/comments"); fi
          gh api --silent --method "${request[@]}" --field "body=@$RUNNER_TEMP/report/report.md" ||
            echo "::warning::The comment could not be written, so any earlier one is out of date. See the job summary."
