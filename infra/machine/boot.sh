# shellcheck shell=bash
# Runs once, as root, behind the variables that the reconcile function sets.
set -euo pipefail
step=start name='' keys='' log='' shipper='' supervised='' force=()

# However this ends, the machine has nothing left to do. Its launch template makes that a termination.
finish() {
  local status=$?
  set +e
  # The supervisor exits with 1 once it has reported a cause of its own.
  ((status == 0 || (status == 1 && supervised))) ||
    echo "dask-autoscaler: cause: the step $step failed with exit code $status"
  echo "dask-autoscaler: $name ended with status $status at: $step"
  # The shipper ends once it has sent that line, or failed to.
  [[ -z $shipper ]] || timeout 300 tail -s .1 --pid "$shipper" -f /dev/null || kill "$shipper"
  rm -rf "$keys" "$log"
  poweroff "${force[@]}"
}
trap finish EXIT
# cloud-init sets none, and installers expect one.
export HOME=~

retry() {
  for _ in 1 2 3 4 5 6; do
    "$@" && return
    sleep 3
  done
  "$@"
}

# A large launch passes SSM's rate. The CLI then backs off with jitter, for minutes, but a missing secret fails at once.
aws() {
  AWS_RETRY_MODE=standard AWS_MAX_ATTEMPTS=20 AWS_METADATA_SERVICE_NUM_ATTEMPTS=5 command aws "$@" --cli-connect-timeout=5
}

# Prints a secret and a full stop, which keeps its last newlines through $(...).
secret() {
  if [[ $1 == ssm:* ]]; then
    aws ssm get-parameter --name "${1#*:}" --with-decryption --query Parameter.Value --region "$REGION" --output json
  else
    aws secretsmanager get-secret-value --secret-id "${1#*:}" --query SecretString --region "$REGION" --output json
  fi | python3 -c 'import json, sys; sys.stdout.buffer.write((json.load(sys.stdin.buffer) + ".").encode())'
}

# A name may be one of this script's own arrays, which Bash would not export.
export_secrets() {
  while (($#)); do
    unset -v "${1%%=*}"
    export "${1?}"
    shift
  done
}

# Takes the supervisor's arguments. Secrets travel in the environment, never on a command line.
supervise() {
  set -- python3 -c "$SUPERVISOR" "${hide[@]}" "$@"
  supervised=1
  (
    export_secrets "${secrets[@]}"
    exec "$@"
  )
  supervised=''
}

# The serial console is slow, and blocks whoever writes to it. After the boot's share, it gets only the lines that
# the reconcile function reads, and those that lead up to them.
console() {
  stdbuf -o0 head -c 50000
  stdbuf -o0 grep -aB30 "dask-autoscaler:\|Registered to:" | stdbuf -o0 cut -c-500
}

name=$(cloud-init query instance_id)
# The shipper follows a file, so that nothing waits for it, and nothing ends with it.
if log=$(mktemp -dp "${TMPDIR:-/var/tmp}"); then
  : >"$log/output"
  if [[ $LOG_GROUP ]]; then
    python3 -c "$SHIPPER" "$log" "$REGION" "$LOG_GROUP" "$LOG_PREFIX/$name" "dask-autoscaler: $name ended" &
    shipper=$!
  fi
  exec > >(tee -a "$log/output" | console) 2>&1
fi
tune_routes

step=machine.bootstrap
bash -euo pipefail -c "$BOOTSTRAP"

step=scheduler.tls
# In memory, and behind a folder that only root can enter. Not in /dev/shm: the container shares that,
# and the folder would then bar an image whose user is not root.
keys=$(mktemp -dp "${XDG_RUNTIME_DIR:-/run}")
mkdir -m 755 "$keys/tls"
tls=()
for entry in "${TLS[@]}"; do
  file=$keys/tls/${entry%%=*}
  value=$(secret "${entry#*=}")
  printf %s "${value%.}" >"$file"
  chmod 644 "$file"
  tls+=("--tls-${entry%%=*}" "$file")
done

step=worker.env
secrets=() hide=()
for entry in "${SECRETS[@]}"; do
  value=$(secret "${entry#*=}")
  secrets+=("${entry%%=*}=${value%.}")
  hide+=(--hide "${entry%%=*}")
done

# Amazon Linux keeps /tmp in memory, where spilling would free nothing.
spill=/var/tmp volumes=(--volume "$keys/tls:$keys/tls:ro")
tune_spill
# The last value of a name holds, so the policy's own comes after this.
VARIABLES=("DASK_TEMPORARY_DIRECTORY=$spill" "${VARIABLES[@]}")
run=(env "${VARIABLES[@]}")
use_environment
if [[ $IMAGE ]]; then
  step=docker
  # The SSM agent may be updating itself, and then holds RPM's lock.
  command -v docker || retry dnf install -y docker
  docker info >/dev/null 2>&1 || systemctl start docker
  step=worker.image
  if [[ $IMAGE =~ ^([0-9]{12}\.dkr\.ecr(-fips)?\.([a-z0-9-]+)\.amazonaws\.com(\.cn)?)/ ]]; then
    value=$(aws ecr get-login-password --region "${BASH_REMATCH[3]}")
    login() {
      echo "$value" | docker login --username AWS --password-stdin "${BASH_REMATCH[1]}"
    }
    retry login
  fi
  retry docker pull --quiet "$IMAGE"
  # Docker would start no container at all on an AMI that cannot give it the devices.
  if ((${#DEVICES[@]})) && ! { nvidia-smi -L && command -v nvidia-ctk; }; then
    echo "dask-autoscaler: no GPU: the AMI has no NVIDIA driver or toolkit"
    DEVICES=()
  fi
  # The host's network gives workers its private address and its instance role.
  run=(docker run --network host --ipc host --ulimit nofile=65536 "${volumes[@]}" "${DEVICES[@]}")
  for entry in "${VARIABLES[@]}" "${SECRETS[@]%%=*}"; do run+=(--env "$entry"); done
fi

install_packages() {
  step=worker.$1
  (($# > 1)) || return 0
  supervise --label "the install of $step" -- "${run[@]}" ${IMAGE:+--name "$1" "$IMAGE"} "${INSTALLER[@]}" "$@"
  # Each rejoin starts a new container, from what is now the image.
  [[ -z $IMAGE ]] || IMAGE=$(docker commit "$1")
}
install_packages conda "${CONDA[@]}"
install_packages pip "${PIP[@]}"

step=$ROLE
tune_memory
start_worker &
run+=(${IMAGE:+--rm "$IMAGE"} "${COMMAND[@]}")
if [[ $ROLE == scheduler ]]; then
  supervise --label "the scheduler" -- "${run[@]}" "${tls[@]}" "${FLAGS[@]}"
else
  supervise --scheduler "$SCHEDULER" "${tls[@]}" -- "${run[@]}" "$SCHEDULER" --name "$name" "${tls[@]}" "${FLAGS[@]}"
fi
# Stopping services one by one is billed time. Only a failure needs it, so that its logs get out.
step=retired force=(--force)
