#!/usr/bin/env bash
# Times `-mapper cat -reducer 'wc -l'` in partwise and in Hadoop Streaming's local runner, beside a shell pipeline.
# Needs Java, and Maven unless HADOOP_JARS names a folder of Hadoop's jars. No cluster is started.
set -euo pipefail
export LC_ALL=C

if (($# < 2)); then
  echo "usage: bench/streaming.sh BINARY INPUT [ROUNDS]" >&2
  exit 2
fi
root=$(cd "$(dirname "$0")/.." && pwd)
binary=$(realpath "$1") input=$(realpath "$2") rounds=${3:-3}
cores=$(nproc)
jars=${HADOOP_JARS:-$root/target/bench/hadoop}
if [[ ! -d $jars ]]; then
  mvn -B -q -f "$root/scripts/cluster/pom.xml" dependency:copy-dependencies -DoutputDirectory="$jars" >&2
fi
jars=$(realpath "$jars")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

job=(-input "$input" -output out -mapper cat -reducer 'wc -l')

run_partwise() { "$binary" streaming "${job[@]}"; }

# It maps on every core, and polls often so that it notices the job's end at once.
run_hadoop() {
  java -Xmx4g -cp "$jars/*" org.apache.hadoop.streaming.HadoopStreaming -D hadoop.tmp.dir="$scratch/hadoop" \
    -D mapreduce.local.map.tasks.maximum="$cores" -D mapreduce.local.reduce.tasks.maximum="$cores" \
    -D mapreduce.client.completion.pollinterval=50 -D mapreduce.client.progressmonitor.pollinterval=50 "${job[@]}"
}

# shellcheck disable=SC2002
run_pipeline() { mkdir out && cat "$input" | sort | wc -l >out/part-00000; }

# `sort FILE` knows its input's size, so it takes a larger buffer and more threads than in a pipeline.
run_sort_file() { mkdir out && sort "$input" | wc -l >out/part-00000; }

tools=(partwise hadoop pipeline sort_file)
lines=$(wc -l <"$input")
for ((round = 0; round < rounds; round++)); do
  for tool in "${tools[@]}"; do
    rm -rf out
    start=$EPOCHREALTIME
    "run_$tool" >log 2>&1 || { cat log >&2; exit 1; }
    echo "$start $EPOCHREALTIME" | awk '{ print $2 - $1 }' >>"$tool.seconds"
    read -r counted <out/part-00000
    ((counted == lines)) || { echo "$tool counted $counted lines of $lines" >&2; exit 1; }
  done
done

median() { sort -n "$1.seconds" | sed -n "$(((rounds + 1) / 2))p"; }
echo "$(wc -c <"$input") bytes, $lines lines, $cores cores; the median of $rounds rounds"
for tool in "${tools[@]}"; do
  echo "$tool $(median "$tool") $(median partwise)" | awk '{ printf "%-10s %6.2f s %6.1fx\n", $1, $2, $2 / $3 }'
done
