"""A stand-in for a shared GPU host, with vLLM and SGLang on it. See docs/gpu-test-bed.md."""
