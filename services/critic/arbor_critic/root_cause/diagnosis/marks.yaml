# Lines that name no cause, but say how to read the others. The patterns are written as in rules.yaml.

# The rest of the line is not the server's report: a prompt, echoed arguments, source code or advice.
quoted: |
  \b(prompt|content|text|messages|generated_text|outputs?|instructions?|input|user|assistant)\\?["']?\s?[:=]\s*\\?["'\[]
  \b(prompt|user|assistant|request body|response): |Received request|(Receive|Finish): obj=|example_format|chat_template[:=,]
  server_args=|ServerArgs\(|Namespace\(|non-default args|with config:|Dumping (input data|scheduler)|system_info
  ^\++ |^\$ |^usage: |^\s+\[--?[a-z]|^\s*--?[a-z][\w-]*(,|\s{2})
  File ".*", line \d|(^|[\]):|]) {4,}(raise |assert |except |return |if |f?["']|logger\.|[\w.]+\(|[\w.]+ = )|frame #\d
  Possible solutions|(^|[\])] )\d\. (set|disable|try|use|reduce|decrease|increase) |\bHint:|\bTip:
  \bIf (you|this|it|exit code|the problem|out.of.memory|OOM)\b|\bYou (can|may|might|could) |\bTry (to |[a-z]+ing )|\bConsider [a-z]+ing
  \bto (avoid|prevent) |For debugging|Compile with .TORCH|kernel errors might be|(may|might|can|could) (cause|lead to|result in)
  This (typically|usually|often) (happens|means)|It usually means|Search for .(cuda|hip)Error

# Said in passing, by a server that means to go on.
warning: |
  (?-i:(^|[^=\w])(WARNING|WARN|INFO|DEBUG)\b|Warning\b|\bwarning:|\[W\d* |(^|[\])] )[WI]\d{4} |^[\d.]* ?[WID] [a-z])
  Ignore import error|Failed to import from|\b(falling|fall|falls|fell) back\b|\bfallback to|\bretrying\b|will retry
  \bskipping\b|\bignoring\b|will be (disabled|ignored)|\bdisabling\b|is deprecated
  Exception ignored|Pyspy failed|py-spy|Error in sitecustomize|Unable to register cu\w+ factory|allocate .*pinned memory

# An exception's or an assertion's own line, which is no warning whatever words it has.
raised: |
  ^(\([^)]*\) +|\[[^\]]*\]:? +|ERROR \S+ \S+ (\S+\] )?)*([\w.]*(Error|Exception): |error while handling)
  GGML_ASSERT

# Sounds like a failure. SGLang and llama.cpp print notices with no level, so loosely worded rules ask for this.
error: |
  error|exception|fatal|assert|fail|abort|what\(\)|^[\d.]+ E |ggml_\w+: |ggml\S*:\d+:

# Start-up is over, so whatever came before was survived.
ready: |
  Application startup complete|The server is fired up|server is listening on .*main loop|(main|srv +\w+): (server is )?listening on
  llama server listening at|\bmodel loaded$

# Work got done. A health check shows nothing: a stuck server answers those.
progress: |
  POST /\S+ .*\b200\b|(Decode|Prefill) batch|generation throughput: (0\.)?[1-9]|(eval|total) time =|stop processing
  Load weight end|Loading (model )?weights took|Model loading took|Memory pool end|KV cache size:|# GPU blocks
  Capture cuda graph end|Graph capturing finished|torch.compile takes|init engine .* took|Init COMPLETE

# The server is going down, so progress from its other workers excuses nothing.
dying: |
  hit an exception|failed to start|encountered a fatal error|EngineDeadError|Exception in (worker|ModelTpServer)
  terminate called|Fatal Python error|core dumped|died unexpectedly|sigquit|Engine background task failed
  (CUDA|HIP|ROCm) error|Watchdog (timeout|caught)
