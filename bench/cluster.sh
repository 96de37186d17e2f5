#!/usr/bin/env bash
# Compares the task time of partwise and of Java MapReduce on one cluster, and checks that they write the same bytes.
#
#   scripts/test-cluster run bench/cluster.sh target/release/partwise [charging|phone]...
#
# Both get the same splits and containers, and start their reducers after the last map. Needs a JDK and rustc.
set -euo pipefail

(($# > 0)) || { echo "usage: bench/cluster.sh BINARY [charging|phone]..." >&2; exit 2; }
partwise=$1
workloads=("${@:2}")
((${#workloads[@]} > 0)) || workloads=(charging phone)
bench=$(dirname "$0")
scratch=$(mktemp -d)
folder=/tmp/partwise-bench-$$
trap 'rm -rf "$scratch"; hdfs dfs -rm -r -f -skipTrash "$folder" >/dev/null' EXIT

alike=(-D mapreduce.input.fileinputformat.split.maxsize=$((128 << 20)) -D mapreduce.job.reduce.slowstart.completedmaps=1)

# logged NAME COMMAND...: keeps what the command prints, and shows it only if the command fails.
logged() { "${@:2}" >"$scratch/$1.log" 2>&1 || { cat "$scratch/$1.log" >&2; exit 1; }; }
digests() { hdfs dfs -ls -C "$folder/$1/part-*" | wc -l; hdfs dfs -cat "$folder/$1/part-*" | sha256sum; }

rustc --edition=2021 -O "$bench/gen.rs" -o "$scratch/gen"
javac -proc:none -cp "$(hadoop classpath)" -d "$scratch/classes" "$bench/HadoopJobs.java"
jar cf "$scratch/jobs.jar" -C "$scratch/classes" .
hdfs dfs -mkdir -p "$folder"

for workload in "${workloads[@]}"; do
  case $workload in
    charging)
      input=(10000000 10000 1)
      job=(--columns pile,kwh,start,end --by pile --parts 12 --route 'month(start) - 1'
        --agg 'count(*) as n, sum(kwh) as kwh, sum(minutes_between(start, end)) as minutes'
        --line '{pile}\t{pile},{n},{kwh},{minutes}')
      ;;
    phone)
      input=(5000000 1000000 1)
      job=(--columns phone=2,up=-3,down=-2 --by phone --agg 'sum(up), sum(down), sum(up + down)'
        --parts 4 --route "which_prefix(phone, '13', '15', '18')")
      ;;
    *) echo "there is no workload $workload" >&2; exit 2 ;;
  esac
  "$scratch/gen" "$workload" "${input[@]}" | hdfs dfs -put - "$folder/$workload"

  SECONDS=0
  logged java hadoop jar "$scratch/jobs.jar" HadoopJobs "${alike[@]}" \
    "$workload" "$folder/$workload" "$folder/$workload-java"
  java_wall=$SECONDS SECONDS=0
  logged partwise "$partwise" group "hdfs://$folder/$workload" -o "hdfs://$folder/$workload-partwise" "${job[@]}" \
    --on yarn "${alike[@]}"
  partwise_wall=$SECONDS
  [[ $(digests "$workload-java") == "$(digests "$workload-partwise")" ]] ||
    { echo "$workload: the outputs differ" >&2; exit 1; }

  awk -F= -v workload="$workload" -v java_wall="$java_wall" -v partwise_wall="$partwise_wall" '
    /Total time spent by all (map|reduce) tasks/ { java += $2 / 1000 }
    sub(/.* tasks took /, "") { partwise = $0 + 0 }
    END {
      printf "%s: %.2fx in task time (Java %.1f s, partwise %.1f s); start to end, Java %d s, partwise %d s\n",
        workload, java / partwise, java, partwise, java_wall, partwise_wall
    }' "$scratch/java.log" "$scratch/partwise.log"
done
