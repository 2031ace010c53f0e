# What each kind of failure prints. `match` has one RE2 pattern a line; case is ignored.
#
# rank      root names the cause; symptom names a kind, which a root may explain better; aftermath often follows another
#           failure; hint counts when nothing else does; noise is only shown. The best rank wins, then the earliest line.
# origin    patterns for where the exception was raised: the innermost frame's line, followed by its line of source
# lines     errors: only those that sound like one; plain (the default): any but warnings and notices; all
# endings   how the server ended, for a rule that needs no line: a signal's name, `signal` for any, or `stall`
# repeats   how often it must match with no progress between
# only      starting: before the server is ready; last: on the last line of a log whose ending is not known
#
# A line goes to the first rule that matches it, so exceptions stand above the general case.

- about: another process holds the device
  cause: environment
  rank: root
  match: |
    Free memory on device .*is less than desired|memory capacity is unbalanced|occupied by other processes
    Error in memory profiling|CUDA-capable device.* busy or unavailable|cudaErrorDevicesUnavailable
    Available memory on node .*on startup is less than

- about: shared memory is too small, which NCCL reports in a warning
  cause: environment
  rank: root
  lines: all
  match: |
    (error|failed|unable|cannot|could not|no space|insufficient|not enough).*/dev/shm|/dev/shm.*(failed|no space|too small)
    insufficient shared memory|NCCL WARN.*(No space left|posix_fallocate|Too many open files)

- about: a port is taken
  cause: environment
  rank: root
  match: |
    address already in use|EADDRINUSE|couldn.t bind|failed to bind|error while attempting to bind|cannot assign requested address
    port .*(already in use|is not available|is used by a process)|server socket has failed to (listen|bind)
    only one usage of each socket address

- about: the disk, permissions or the system's limits
  cause: environment
  rank: root
  match: |
    No space left on device|ENOSPC|disk quota exceeded|not enough (free )?disk space|Read-only file system|Stale file handle
    Permission denied|PermissionError|Too many open files|Input/output error
    can.t start new thread|pthread_create.*(failed|unavailable)|thread creation failed|Resource temporarily unavailable

- about: the driver or the device is missing or faulty
  cause: environment
  rank: root
  match: |
    no (CUDA|ROCm|HIP)-capable device|No (CUDA|HIP|XPU) GPUs are available|Found no NVIDIA driver|hipErrorNoDevice|cudaErrorNoDevice
    driver version is insufficient|NVIDIA driver on your system is too old|Driver/library version mismatch
    unsupported display driver|forward compatibility was attempted|system not yet initialized|CUDA (driver )?initialization failed
    Unexpected error from cudaGetDeviceCount|CUDA unknown error|Failed to initialize NVML|NVMLError|couldn.t communicate with the NVIDIA
    uncorrectable (ECC|NVLink)|fallen off the bus|GPU is lost|GPU requires reset|nvidia-container-cli|could not select device driver
    (unable to|cannot|failed to) open /dev/(kfd|dri|nvidia)|No device of requested type|ErrorIncompatibleDriver|No accelerator .*available

- about: the model hub cannot be reached, or refuses
  cause: environment
  rank: root
  match: |
    GatedRepoError|gated repo|RepositoryNotFoundError|LocalEntryNotFoundError|HfHubHTTPError|OfflineModeIsEnabled
    \b(401|403|429) Client Error|Invalid (credentials|username or password)|couldn.t connect to .http|CERTIFICATE_VERIFY_FAILED
    HTTPSConnectionPool|ProxyError|SSLError|NameResolutionError|Temporary failure in name resolution|Could not resolve host
    failed to download|error downloading|model is private or does not exist

- about: the model's files are missing or damaged
  cause: environment
  rank: root
  match: |
    failed to open GGUF file|failed to open \S+\.(gguf|bin)|invalid magic|not within the file bounds|corrupted or incomplete
    unexpectedly reached end of file|SafetensorError|Error while deserializing header|PytorchStreamReader failed
    is not a local folder|does not appear to have a file named|Cannot find any model weights|Repo id must
    No such file or directory.*\.(safetensors|gguf|json|bin|model)\b|Invalid repository ID or local directory

- about: a compile cache is damaged, or was written for another model or version
  cause: environment
  rank: root
  match: |
    corrupt(ed)? (compil\w+|cache|artifact)|(cache|artifact)\w* (file |entry |directory )?(is|are|was|may be) (corrupt|stale)
    (UnpicklingError|EOFError|JSONDecodeError|FileNotFoundError|checksum).*(torch_compile_cache|torchinductor_|\.triton/cache)
    (torch_compile_cache|torchinductor_|\.triton/cache|\.cache/flashinfer)\S*: (file too short|invalid ELF)|artifacts reference submodules not in

- about: cached code cannot be read, or is called with inputs that it was not compiled for
  cause: environment
  rank: symptom
  only: starting
  origin: |
    _inductor/(codecache|standalone_compile|output_code|remote_cache|runtime/autotune_cache)\.py|_inductor/utils\.py.* in \w*(align|input)
    compilation/caching\.py|_dynamo/aot_compile\w*\.py|autograd_cache\.py|triton/runtime/cache\.py|(torch_compile_cache|torchinductor_).* in call\b
  match: |
    \b(Assertion|Unpickling|EOF|JSONDecode|FileNotFound|Index|Key)Error(:|$)|values to unpack

- about: a kernel asks for more on-chip memory than there is, or the compiler is too old for the device
  cause: build_error
  rank: root
  match: |
    OutOfResources|out of resource: |uses too much shared data|Unsupported gpu architecture
    is not defined for option .gpu-name|Unsupported \.version|invalid value for --gpu-architecture|unsupported GNU version

- about: the device has no such kernel, type or feature
  cause: unsupported_hardware
  rank: root
  match: |
    no kernel image|invalid device function|NoKernelImage|NoBinaryForGpu|InvalidDeviceFunction|Unable to find code object
    has no device code compatible|device kernel image is invalid|HSA_STATUS_ERROR_INVALID_ISA|CUBLAS_STATUS_ARCH_MISMATCH
    (rocBLAS error|Cannot read).*TensileLibrary|Error(Feature|Extension)NotPresent|Required aspect \w+ is not supported

- about: an error says that the device is too old, too new or of the wrong make
  cause: unsupported_hardware
  rank: root
  lines: errors
  match: |
    No supported CUDA architectures|not supported on CUDA arch|(error|only|requires?|needs?|must|support).*\b(compute|cuda|device) capabilit
    not supported (in|on|for|by) (this|the current|your|current) (\w+ )?(architecture|GPU|device|hardware|platform|CPU)
    Minimum capability|requires \.target sm_|not supported on \.target|Unsupported (CUDA |compute )?(arch|GPU|SM\b|device|hardware|gfx)
    (only|requires?|needs?|not support(ed)?|unsupported) .*\b(Ampere|Hopper|Blackwell|Turing|Volta|Ada|sm[_ ]?\d{2,3}[af]?|sm\d+x|gfx\d\w+|MI\d{3}X?)\b
    not (currently |yet )?(supported|available|implemented) (in|on|for) (the )?(ROCm|AMD|HIP|CPU|XPU|TPU|MPS|Metal|NPU)
    (device|GPU|CPU|hardware|processor|platform) (\S+ )?(does not|doesn.t) support|unsupported op '
    (needs|requires) an? .*\bSM ?\d{2,3}\b|only supported on (NVIDIA|AMD|CUDA|ROCm)
    Vulkan 1\.\d required|requires? (\w+ )?(AVX|AMX)|not implemented for '(Half|BFloat16|Float8)
    Unsupported conversion from (f8|bf16|f16)|Conversion from/to f8\w+ is only supported|No compiled \w+ for .*capability
    \b(sm_?\d{2,3}a?|gfx\d\w+) (is )?(not supported|unsupported|is not compatible)|bf16 path needs the cpu support

- about: an allocation failed
  cause: out_of_memory
  rank: root
  match: |
    out of (device |host )?memory|OutOf(Device|Host|Pool)?Memory|OUT_OF_(DEVICE_|HOST_)?MEMORY|ErrorMemoryAllocation|_ALLOC_FAILED
    (failed|unable) to allocate|(cannot|can.t|could not) allocate|(cuda|hip)Malloc\w* failed|allocation (of size \d+ )?failed
    bad_alloc|\bMemoryError|(insufficient|not enough) (\w+ )?memory|not enough space in the (context.s memory pool|buffer)
    RESOURCE_EXHAUSTED|_ERROR_OUT_OF_RESOURCES|exceeds device (memory allocation|buffer size) limit|paging file is too small
    oom[-_ ]?kill(ed\b|:| event)|invoked oom-killer|due to (the node running low on memory|memory pressure)|Failed to CUDA (host )?c?alloc

- about: an allocation failed inside NCCL, which reports it in a warning
  cause: out_of_memory
  rank: root
  lines: all
  match: |
    [NR]CCL WARN.*(out of memory|Failed to CUDA (host )?c?alloc)

- about: a buffer or pool of fixed size is too small for the batch
  cause: out_of_memory
  rank: root
  lines: errors
  match: |
    overflow when allocating|(workspace|scratch|staging)( \w+){0,2} (is |was )?(too small|insufficient|not (large |big )?enough|exceeded|exhausted)
    (insufficient|not enough|increase the) (\w+ )?workspace|workspace is locked|buffer holds \d+ \w+ but|only \d+ bytes (are )?available
    alloc_req_slots runs out|(KV cache|token|memory) pool is (full|exhausted)|Cannot get \d+ free blocks
    GGML_ASSERT\((\w+->)?(mem_buffer|obj_new)( != (NULL|nullptr))?\)

- about: the weights leave no room for the cache
  cause: out_of_memory
  rank: root
  match: |
    max_running_requests? is zero|No prompt fits|(mamba|state) cache is too small
    No available memory for the cache blocks|can be stored in KV cache|larger than the available KV cache memory
    leave no (GPU )?memory for|exceeds available Mamba cache blocks|max_total_num_tokens.* (<=|too small)

- about: a compiler, header or library is missing at build time
  cause: build_error
  rank: root
  match: |
    fatal error: .*(No such file|not found)|cannot find -l|unable to find library -l|undefined reference to|Cannot open include file
    Failed to find C(\+\+)? compiler|No working C\+\+ compiler|InvalidCxxCompiler|Could not find (nvcc|hipcc|cuda installation)
    (No such file or directory|not found|cannot find|cannot execute):? ['"]?(\S*/)?(nvcc|hipcc|ninja|gcc|g\+\+|c\+\+|cc|cc1plus|clang|ptxas|cmake)(['"]|$)
    \b(nvcc|hipcc|ninja|gcc|g\+\+|c\+\+|cc|clang|ptxas|cmake): (command )?(not found|No such file)|Ninja is required
    CUDA_HOME.* not set|libcuda.so cannot found|nvcc fatal|CMake Error

- about: a package or shared library is missing, or of the wrong version
  cause: dependency
  rank: root
  match: |
    \b(ModuleNotFound|Import|PackageNotFound)Error: |symbol lookup error|Error.*(No module named|undefined symbol|cannot open shared object)
    error while loading shared libraries|python\S*: No module named|version .(GLIBC|GLIBCXX|CXXABI)\S* not found
    Library not loaded|Symbol not found|DLL load failed|\.dll was not found|no backends are loaded
    _OpNamespace.* has no attribute|operator \S+ does not exist|module '\S+' has no attribute|partially initialized module
    numpy.dtype size changed|_ARRAY_API not found|compiled (using|with) (NumPy 1|different CUDA|an unsupported toolchain)
    Transformers does not recognize this architecture|is already used by a Transformers config|Tokenizer class \S+ does not exist
    (Error|Exception): .*(is not installed|(please|pip) (re)?install|please upgrade|version mismatch|version .*(is required|does not match))
    Error: .*(requires|needs) ([\w-]+ ?>=? ?\d+\.\d|[\w-]+ \d+\.\d[\d.]* or (newer|later|higher))|Error: .*Ensure .*packages are installed
    is installed with version|VersionConflict|DistributionNotFound|cuDNN version incompatib|did not match any variant of untagged enum

- about: a kernel touched memory or ran an instruction that it should not
  cause: kernel_fault
  rank: root
  match: |
    illegal memory access|ErrorIllegalAddress|CUDA_ERROR_ILLEGAL|misaligned address|device-side assert|an illegal instruction
    unspecified launch failure|ErrorLaunchFailure|Memory access fault by GPU|HSA_STATUS_ERROR_(MEMORY|EXCEPTION|ILLEGAL)
    block: \[.*thread: \[.*Assertion|GPU (page fault|Hang)|HW Exception by GPU|CallbackErrorPageFault|Warp (Illegal|Out of range)
    AddressSanitizer|double free or corruption|(free|malloc|munmap_chunk)\(\): (invalid|corrupted)|stack smashing detected

- about: the command line was refused
  cause: invalid_config
  rank: root
  match: |
    error: (invalid|unknown|unrecognized) (argument|option|parameter|value)|error while handling (argument|environment variable)
    error: (argument -|ambiguous option|the following arguments are required)|No such option|invalid choice:|argument has been removed
    error: --?[a-z][\w-]* |Value error, |Assertion failed, .*\[type=|Input should be .*\[type=

- about: sizes do not fit each other, the model or the devices
  cause: invalid_config
  rank: root
  match: |
    (not|must be|should be|to be) (evenly )?(divisible|a multiple of)|not aligned with the quantized|does not divide
    (max_model_len|context_length|max_num_batched_tokens|max_num_seqs).* (is (greater|larger|smaller) than|must be)
    (larger|greater|smaller) than max_num_batched_tokens|n_seq_max must be|n_(u?batch|ctx) .*(must be|cannot)
    World size .*larger than|required GPUs exceeds|more than the (number of )?available GPUs|invalid device ordinal|invalid value for main_gpu

- about: settings that exclude or need each other
  cause: invalid_config
  rank: root
  match: |
    (V cache|cache quantization).* requires flash.?att|Unsupported (KV )?cache type|Quantization method specified .*does not match
    Unknown quantization method|is not supported for quantization method|Cannot find the config file for|trust_remote_code=True.* to
    draft model .*(not compatible|must match)|(Error|error): .*mutually exclusive|SPLIT_MODE_\w+ (requires|not implemented)
    Selected backend \S+ is not valid|No valid \w+( \w+)? backend found|cache type \S+ .*does not divide

- about: llama.cpp asserts something of the sizes, types or placement that its options set
  cause: invalid_config
  rank: root
  match: |
    GGML_ASSERT\(.*\b(n_u?batch|n_ctx\w*|n_seqs?(_max)?|n_parallel|n_tokens(_all)?|n_outputs\w*|n_draft|n_threads|n_stream|kv_size|n_pad)\b
    GGML_ASSERT\(.*(cparams\.|\bparams(_base)?\.|split_mode|tensor_split|n_gpu_layers|type_[kv]\b|blck_size|llama_batch size exceeded)
    GGML_ASSERT\(.*(GGML_SCHED_MAX_|GGML_MAX_N_THREADS|LLAMA_MAX_(SEQ|DEVICES)|<=? U?INT(32)?_MAX|buft_is_\w*split|split buffers?|split_(state|axis)|\bsplit\b)
    pre-allocated tensor .*cannot run the operation|unsupported type combination|Unsupported KV type combination

- about: a kernel has no variant for the shapes or types that the settings give it
  cause: invalid_config
  rank: symptom
  lines: errors
  match: |
    (does not|doesn.t|cannot) support (this|the given|the specified) .*(problem|shape|config|size|layout)|Error(Invalid|Misaligned)(Problem|Operand)
    (unsupported|invalid) (\w+ ){0,2}(head|block|page|group|tile|hidden|thread|batch)[ _]?(size|dim|config)|Unsupported (shapes?|data type of kv cache|top_?k)
    \bno (\w+ ){0,2}(kernel|instance|tactic|algorithm)s? (was |is )?(found|available|for|match)|(find|select) an? (\w+ )?kernel (that|for)|Missing TRTLLM-GEN kernel
    failed to dispatch|only supports? (head|block|page|group|fp16|bf16|half)|range must be a power of 2|exceeds triton maximum tensor numel
    must have (the same )?d?type|(dtype|type)s? must (match|be the same)
    fattn\S*\.cuh?:\d+: fatal error

- about: NCCL says what went wrong in a warning
  cause: communication
  rank: symptom
  lines: all
  match: |
    [NR]CCL WARN.*(Cuda failure|hipIpc|Call to \w+ failed|socket\w+|Got completion|Duplicate GPU|Bootstrap|truncated|Timeout|peer|P2P)

- about: a peer went away
  cause: communication
  rank: hint
  match: |
    (gloo|c10d|TCPStore|Dist\w+Error|RuntimeError).*(Connection (closed|reset)|Broken pipe|failed to recv)
    ncclRemoteError|remote process exited

- about: a collective or a rendezvous failed or timed out
  cause: communication
  rank: symptom
  match: |
    collective operation time(d )?out|[NR]CCL (error|timeout|communicator was aborted)|nccl(System|Internal|UnhandledCuda|InvalidUsage)\w*
    Dist(Backend|Network|Store)Error.*(timed? ?out|NCCL|connect\b)|client socket has (timed out|failed to connect)|Socket Timeout
    Timed out .*(waiting for clients|(send|recv) operation|initializing process group|store based barrier)|connectFullMesh failed
    gloo.*(timed out|unable to find|connect\b|ifa != nullptr)|monitoredBarrier|wait timeout after \d+ms, keys
    custom_all_reduce\.\w+:\d+|IpcGetMemHandle|IpcOpenMemHandle|peer access is not supported|DeepEP.*timeout|nvshmem.*(fail|error)
    NIXL_ERR|nixl\w+Error|KVTransferError|(Prefill|Decode|Mooncake) (transfer|bootstrap|handshake) failed|ibv_\w+ failed|Failed to (create|modify) QP
    UCX +ERROR|Remote RPC server crashed|Failed to connect to (RPC|\S+:\d+)|ProcessGroupNCCL.s watchdog got stuck
    Failed to transfer KV|Transfer Engine init\w* failed|DistNetworkError|CPU recv.*timeout|timeout \(dispatch CPU\)

- about: the engine gave up waiting for itself
  cause: hang
  rank: symptom
  match: |
    watchdog timeout|RPC call to \S+ timed out|Engine iteration timed out|No heartbeat received|RayChannelTimeoutError
    Timed out waiting for (the )?engine|Did not receive response from front-end|didn.t (reply|respond) within|deadlock detected

- about: code generation or compilation failed
  cause: build_error
  rank: symptom
  match: |
    Error building extension|ninja: (build stopped|error)|Ninja build failed|compilation (terminated|failed)|ld returned \d+ exit
    (Compilation|CppCompile|Inductor|PTXAS)Error|BackendCompilerFailed|torch._dynamo.exc\.|LoweringException|PassManager::run failed
    Command .*\b(gcc|g\+\+|cc|nvcc|hipcc|clang|ninja|cmake|ptxas)\b.*non-zero|(ptxas|nvrtc:?|LLVM) .*(error|fatal)|NVRTC_ERROR
    \.(c|cc|cpp|cu|cuh|h|hpp|hip|metal|comp)(:\d+:\d+|\(\d+\)): error|program_source:\d+:\d+: error|make(\[\d+\])?: \*\*\*
    failed to (compile|build|legalize)|\bbuild \S+ failed|JIT.* failed|BUILD_PROGRAM_FAILURE|PROGRAM_BUILD_FAILURE|^FAILED: \S+\.o\b
    MTLLibraryErrorDomain|errors? detected in the compilation|Compute pipeline creation failed

- about: a worker crashed, which explains what its peers say next
  cause: kernel_fault
  rank: symptom
  match: |
    Fatal Python error: (Segmentation|Illegal|Floating|Bus)|Caught signal (11|4|8)\b|Segfault encountered|SIG(SEGV|ILL|FPE) received

- about: a kernel failed, for a reason that it does not give
  cause: kernel_fault
  rank: symptom
  match: |
    (CUDA|HIP|ROCm|SYCL|MUSA|cuDNN|CUTLASS) error(:| \d)|(CU|HIP|ROC)(BLAS|DNN)_STATUS_(EXEC|INTERNAL|NOT_SUPP|INVALID)|Triton Error \[
    DeviceLost|DEVICE_LOST|command buffer \d+ failed|invalid configuration argument|too many resources requested for launch
    probability tensor contains|\bNaNs? (detected|in the logits)|Detected errors during sampling|Error Internal
    (CUDA|HIP) (driver|runtime|kernel) (error|failed)|kernel launch fail|failed with error( code)? .*(invalid|launch)

- about: the requests do not fit the context that the settings leave them
  cause: invalid_config
  rank: symptom
  match: |
    exceeds? the available context size|exceed_context_size|Context size has been exceeded|context shift is disabled
    input.* is too large to process|maximum context length is|longer than the (model.s context|maximum model) length
    exceeds the (model.s )?maximum (allowed|context) length|failed to find free space in the KV cache

- about: a library was called in a way that its version does not know
  cause: dependency
  rank: symptom
  match: |
    got an unexpected keyword argument|takes (from )?\d+ .*positional arguments? but|missing \d+ required (positional|keyword)
    expected at most \d+ argument|incompatible function arguments|'?\w+(Config|Tokenizer\w*|Processor)'?( object)? has no attribute
    unknown (model architecture|pre-tokenizer type|projector type)|Model architectures .*(not supported|failed to be inspected)

- about: the engine found no device
  cause: environment
  rank: symptom
  match: |
    Failed to infer device type|Device string must not be empty|0 active drivers|Name or service not known|Network is unreachable

- about: the engine refused a setting in words of its own
  cause: invalid_config
  rank: symptom
  match: |
    (Value|Assertion|NotImplemented|Runtime)Error: .*(\s.?--[a-z]|not (yet |currently )?(supported|compatible|allowed)|incompatible|unsupported)
    (Value|Assertion|NotImplemented)Error: .*(must|should|requires?|cannot|can.t|only|invalid|unknown|not support|exceeds?|please)\b
    (Value|Assertion|NotImplemented|Runtime)Error: .*(does(n.t| not)( yet| currently)? (support|work with)|to be one of|supports at most|was removed)
    VLLMValidationError: |ArgumentTypeError: |Error: .*is not (applicable|valid for)
    \d+ validation errors? for|failed to initialize the context: .*(must|requires?|cannot)

- about: an exception comes from the code that checks the engine's settings
  cause: invalid_config
  rank: symptom
  origin: |
    vllm/(config(/\w+)?|engine/arg_utils|entrypoints/\S*cli_args|v1/attention/selector)\.py
    sglang/srt/(server_args\w*|arg_groups/\S+|configs/model_config|model_executor/cuda_graph_config)\.py
    (vllm|sglang)/.* in _?(\w+_)?(verify|validate|check)_\w*(config|args|support|compat|backend|dtype|quant|parallel|size)
    (vllm|sglang)/.* in (ensure_divisibility|get_attn_backend\w*|get_batch_sizes_to_capture)
  match: |
    \b(Value|Assertion|NotImplemented|Runtime|ZeroDivision)Error(:|$)

- about: an assertion about a setting failed
  cause: invalid_config
  rank: symptom
  origin: |
    assert .*(\b(server_args|\w+_config|get_\w+\(\))\.|(tp|pp|dp|ep|cp|world|parallel|page|block|group)_size|kv_cache_dtype)
    assert .*(max_(num_\w+|model_len|running_\w+|bs|batch_size)|chunked_prefill|capture_(bs|size)|cuda_?graph_\w*(size|mode|bs)|speculative_|num_draft)
  match: |
    \bAssertionError(:|$)

- about: an assertion's message names a setting
  cause: invalid_config
  rank: symptom
  match: |
    AssertionError: .*((tp|pp|dp|ep|parallel|page|block)[_ ]size|kv.cache.dtype|max_(num_\w+|model_len|running_\w+)|chunked.prefill)
    AssertionError: .*(capture.(bs|size)|attention.backend|speculative|\b(VLLM|SGLANG)_[A-Z_]+)

- about: the process crashed in native code
  cause: kernel_fault
  rank: aftermath
  endings: [SIGSEGV, SIGILL, SIGFPE, SIGBUS]
  match: |
    Segmentation fault|segfault|Illegal (hardware )?instruction|Floating point exception|Bus error|\bSIG(SEGV|ILL|FPE|BUS)\b
    (exit ?code|exited with( code)?|return ?code)[ :=]*(-11|-4|-8|139|132|136)\b|signal (11|4)\b|0xC00000(05|1D)|EXC_BAD_|access violation
    GGML_ASSERT|ggml\S*\.(c|cpp|cu|cuh|m):\d+: |Assertion .* failed

- about: a worker was killed, as the system does when memory runs out
  cause: out_of_memory
  rank: aftermath
  only: starting
  match: |
    (exit ?code|exited with( code)?|return ?code)[ :=]*(-9|137)\b|signal:? (9|killed)\b

- about: an exception that no rule knows, which still explains the crashes after it
  cause: unknown
  rank: aftermath
  match: |
    \b(Key|Index|Type|Value|Attribute|Assertion|Name|ZeroDivision|NotImplemented|FileNotFound|UnboundLocal)Error(:|$)

- about: the caller's time ran out
  cause: hang
  rank: aftermath
  endings: [stall]

- about: llama.cpp foresaw that the model would not fit
  cause: out_of_memory
  rank: hint
  lines: all
  match: |
    unable to fit model into system memory|greater than the recommended max working set

- about: the engine says that it is waiting
  cause: hang
  rank: hint
  lines: all
  match: |
    No available (shared memory broadcast )?block found in|Health check failed|couldn.t get a response from detokenizer
    \bTimeoutError\b|Read timed out|ReadTimeout|stop: cancel task|(no|without) (progress|output|response) (for|in|after)

- about: the log repeats itself while requests wait
  cause: hang
  rank: hint
  lines: all
  repeats: 3
  match: |
    /(health|v1/models)\S* .*\b503\b|generation throughput: 0\.0 tokens/s, Running: [1-9]|throughput: 0\.0 .*(Pending|Waiting): [1-9]
    (still )?waiting for .*(to (start|connect|be ready)|placement group|lock)|Aborted request

- about: a person or a probe interrupted the start-up
  cause: hang
  rank: hint
  only: starting
  match: |
    KeyboardInterrupt|\^C|(Startup|Liveness) probe failed

- about: the system killed a process, as it does when memory runs out
  cause: out_of_memory
  rank: hint
  match: |
    (?-i:(^|[\s.])Killed(: 9|\s{2}|$))|(exit ?code|exited with( code)?|return ?code)[ :=]*(-9|137)\b|signal:? (9|killed)\b

- about: the server was killed while it loaded
  cause: out_of_memory
  rank: hint
  only: starting
  endings: [SIGKILL]
  match: |
    \bSIGKILL\b

- about: the log stops in the middle of a step
  cause: hang
  rank: hint
  lines: all
  only: last
  match: |
    is using nccl==|Init torch distributed begin|(Load weight|Capture cuda graph) begin|Capturing (cuda ?graph|batches)
    Starting to load model|Loading \w+ checkpoint shards|this can take a while|warming up the model
    Using model weights format|P2P access cache|torch.distributed.*init|Dynamo bytecode transform|Waiting for init message

- about: an error that names no cause
  cause: unknown
  rank: noise
  endings: [signal]
  match: |
    (Error|Exception)\b.*: |^[\d.]+ E [a-z]
