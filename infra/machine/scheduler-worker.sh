# shellcheck shell=bash
# For scheduler.worker: boot.sh calls this just before it starts the scheduler. The machine outlives this worker.

# The scheduler comes first for the processor and the disk, and the kernel kills the worker before it.
start_worker() (
  # Other workers reach it by the address that it reaches the scheduler from.
  read -r address _ < <(hostname -I)
  # In blocks of 2 bytes, so that it is half of the free space.
  read -r half < <(df -B2 --output=avail "$spill" | tail -1)
  limit=DASK_DISTRIBUTED__WORKER__MEMORY__MAX_SPILL=$half
  if [[ $IMAGE ]]; then
    set -- "${run[@]}" --env "$limit" --cpu-shares 100 --memory "$WORKER_BYTES" --oom-score-adj 1000 --rm "$IMAGE"
  else
    # The nanny watches one process, and a task may start more. systemd-run would expand "$" in users' text.
    group=/sys/fs/cgroup/dask-worker
    { mkdir $group && echo "$WORKER_BYTES" >$group/memory.max && echo 10 >$group/cpu.weight &&
      echo $BASHPID >$group/cgroup.procs; } || renice 10 $BASHPID
    echo 1000 >/proc/self/oom_score_adj
    set -- env "$limit" "${run[@]}"
  fi
  supervise --label "the scheduler's worker" -- "$@" "${WORKER[@]}" "$PROTOCOL://$address:8786" --name "$name" "${tls[@]}"
)
