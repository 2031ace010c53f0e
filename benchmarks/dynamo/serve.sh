#!/bin/sh
# serve.sh PYTHON MODEL_FOLDER --port PORT [the mocker's flags]
# The front end listens before the worker has joined it, and nothing here waits for that.
python=$1 model=$2 port=$4
shift 4
DYN_FILE_KV=$(mktemp -d)
export DYN_FILE_KV
# The worker hands the tokenizer to the front end on its system port; without one, that would ask the hub.
DYN_SYSTEM_PORT=9090 "$python" -m dynamo.mocker --discovery-backend file --model-path "$model" --model-name mock "$@" &
exec "$python" -m dynamo.frontend --discovery-backend file --http-port "$port"
