# vLLM in a container. Pull the image first, so that the download is not part of a trial.
name: docker
serve:
  command: >
    docker run --rm --name arbor-trial --gpus all --ipc host -p 127.0.0.1:{port}:8000
    -v ~/.cache/huggingface:/root/.cache/huggingface -v ~/.cache/vllm:/root/.cache/vllm
    {env} vllm/vllm-openai:v0.35.0 Qwen/Qwen3-8B --max-model-len 8192 {args}
  engine: vllm
  stop: docker rm -f arbor-trial
workload:
  input_tokens: 512-1024
  output_tokens: 256
  concurrency: 64
  requests: 256
budget: {time: 4h, launches: 60}
