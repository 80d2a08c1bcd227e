#!/bin/sh
# Usage: nightly.sh [YYYY-MM-DD]. Writes that day's report, by default yesterday's, to reports/DAY.
set -eu
cd "$(dirname "$0")"

day_before() { python3 -c 'import sys, datetime as d; print(d.date.fromisoformat(sys.argv[1]) - d.timedelta(1))' "$1"; }

day=${1:-$(day_before "$(date +%F)")}
report=reports/$day
previous=reports/$(day_before "$day")

# A second start with this key gets the first one's run. If the run failed, the script stops here.
result=$(planloom run sales --param "day=$day" --key "sales-$day" --json)
run=$(printf %s "$result" | python3 -c 'import json, sys; print(json.load(sys.stdin)["id"])')

# Without --run, these would be the latest versions, which may be another day's.
mkdir -p "$report"
planloom artifacts export sales "$report/sales.xlsx" --run "$run"
planloom artifacts export revenue "$report/revenue.png" --run "$run"
echo "$run" >"$report/run"

if [ -f "$previous/run" ]; then
    planloom runs diff "$(cat "$previous/run")" "$run" >"$report/changes.txt"
fi
