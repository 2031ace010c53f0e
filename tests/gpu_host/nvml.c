/* The part of NVML that reads devices, over the files of machine.py. The compiler is given PROCESSES (their folder),
   GPUS, SLICES (0 without MIG), NAME, MEMORY, MAJOR and MINOR. */
#include <dirent.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>

enum { SUCCESS = 0, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7 };
enum { WHOLE = -1, MAX_PROCESSES = 64 };
typedef unsigned long long bytes;
typedef uintptr_t handle;
typedef struct { unsigned pid; bytes used; unsigned gpu_instance, compute_instance; } process;
typedef struct { unsigned count, busy; bytes used; process processes[MAX_PROCESSES]; } usage;

static handle handle_of(int gpu, int slice) { return 256 + 16 * gpu + slice + 1; }
static int gpu_of(handle device) { return (device - 256) / 16; }
static int slice_of(handle device) { return (int)(device % 16) - 1; }
static bytes memory_of(handle device) { return slice_of(device) == WHOLE ? MEMORY : MEMORY / 2; }

static void add_process(usage *total, handle device, const char *pid) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", PROCESSES, pid);
    FILE *file = fopen(path, "re");
    if (!file) return;
    int is_locked = flock(fileno(file), LOCK_SH | LOCK_NB) != 0;
    int is_server, gpu, slice, busy;
    bytes used;
    while (fscanf(file, "%d %d %d %llu %d", &is_server, &gpu, &slice, &used, &busy) == 5) {
        int is_here = gpu == gpu_of(device) && (slice_of(device) == WHOLE || slice == slice_of(device));
        if (!is_here || (is_server && !is_locked) || total->count == MAX_PROCESSES) continue;
        total->processes[total->count++] = (process){atoi(pid), used, slice, slice == WHOLE ? WHOLE : 0};
        total->used += used;
        total->busy = total->busy + busy > 100 ? 100 : total->busy + busy;
    }
    fclose(file);
}

static usage usage_of(handle device) {
    usage total = {0};
    DIR *folder = opendir(PROCESSES);
    if (!folder) return total;
    for (struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_name[0] != '.') add_process(&total, device, entry->d_name);
    closedir(folder);
    return total;
}

int nvmlInitWithFlags(unsigned flags) { return SUCCESS; }
int nvmlShutdown(void) { return SUCCESS; }
const char *nvmlErrorString(int error) { return "Unknown Error"; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { snprintf(text, size, "580.65.06"); return SUCCESS; }
int nvmlSystemGetProcessName(unsigned pid, char *text, unsigned size) { return NOT_FOUND; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = GPUS; return SUCCESS; }
int nvmlDeviceGetIndex(handle device, unsigned *index) { *index = gpu_of(device); return SUCCESS; }
int nvmlDeviceGetComputeMode(handle device, int *mode) { *mode = 0; return SUCCESS; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, handle *device) {
    *device = handle_of(index, WHOLE);
    return index < GPUS ? SUCCESS : INVALID_ARGUMENT;
}

int nvmlDeviceGetName(handle device, char *text, unsigned size) {
    snprintf(text, size, "%s%s", NAME, slice_of(device) == WHOLE ? "" : " MIG 3g.40gb");
    return SUCCESS;
}

int nvmlDeviceGetUUID(handle device, char *text, unsigned size) {
    const char *prefix = slice_of(device) == WHOLE ? "GPU" : "MIG";
    snprintf(text, size, "%s-%08x-0000-4000-8000-%012x", prefix, 0xbed00000 + gpu_of(device), slice_of(device) + 1);
    return SUCCESS;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, handle *device) {
    char text[96];
    for (int gpu = 0; gpu < GPUS; gpu++)
        for (int slice = WHOLE; slice < SLICES; slice++) {
            *device = handle_of(gpu, slice);
            nvmlDeviceGetUUID(*device, text, sizeof text);
            if (!strcmp(text, uuid)) return SUCCESS;
        }
    return NOT_FOUND;
}

int nvmlDeviceGetCudaComputeCapability(handle device, int *major, int *minor) {
    *major = MAJOR;
    *minor = MINOR;
    return slice_of(device) == WHOLE ? SUCCESS : INVALID_ARGUMENT;
}

/* The first version counts the driver's own memory as used, so an idle GPU does not read as 0. */
static const bytes RESERVED = 480ULL << 20;

int nvmlDeviceGetMemoryInfo(handle device, struct { bytes total, free, used; } *memory) {
    memory->total = memory_of(device);
    memory->used = usage_of(device).used + RESERVED;
    memory->free = memory->total - memory->used;
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo_v2(handle device, struct { unsigned version; bytes total, reserved, free, used; } *memory) {
    memory->total = memory_of(device);
    memory->reserved = RESERVED;
    memory->used = usage_of(device).used;
    memory->free = memory->total - memory->used - RESERVED;
    return SUCCESS;
}

int nvmlDeviceGetUtilizationRates(handle device, struct { unsigned gpu, memory; } *rates) {
    rates->gpu = rates->memory = usage_of(device).busy;
    return SLICES ? NOT_SUPPORTED : SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v3(handle device, unsigned *count, process *processes) {
    usage total = usage_of(device);
    unsigned room = *count;
    *count = total.count;
    if (total.count > room) return INSUFFICIENT_SIZE;
    for (unsigned index = 0; index < total.count; index++) processes[index] = total.processes[index];
    return SUCCESS;
}

int nvmlDeviceGetGraphicsRunningProcesses_v3(handle device, unsigned *count, process *processes) {
    *count = 0;
    return SUCCESS;
}

int nvmlDeviceGetTemperature(handle device, int sensor, unsigned *degrees) {
    *degrees = 32 + usage_of(device).busy / 3;
    return slice_of(device) == WHOLE ? SUCCESS : INVALID_ARGUMENT;
}

int nvmlDeviceGetPowerUsage(handle device, unsigned *milliwatts) {
    *milliwatts = 70000 + 2300 * usage_of(device).busy;
    return slice_of(device) == WHOLE ? SUCCESS : INVALID_ARGUMENT;
}

int nvmlDeviceGetCurrentClocksEventReasons(handle device, bytes *reasons) { *reasons = 0; return SUCCESS; }
int nvmlDeviceGetTotalEccErrors(handle device, int type, int counter, bytes *count) { *count = 0; return SUCCESS; }

int nvmlDeviceGetMigMode(handle device, unsigned *current, unsigned *pending) {
    *current = *pending = SLICES > 0;
    return MAJOR >= 9 ? SUCCESS : NOT_SUPPORTED;
}

int nvmlDeviceGetMaxMigDeviceCount(handle device, unsigned *count) { *count = MAJOR >= 9 ? 7 : 0; return SUCCESS; }
int nvmlDeviceIsMigDeviceHandle(handle device, unsigned *is) { *is = slice_of(device) != WHOLE; return SUCCESS; }
int nvmlDeviceGetGpuInstanceId(handle device, unsigned *id) { *id = slice_of(device); return SUCCESS; }

int nvmlDeviceGetMigDeviceHandleByIndex(handle device, unsigned index, handle *slice) {
    *slice = handle_of(gpu_of(device), index);
    return (int)index < SLICES ? SUCCESS : NOT_FOUND;
}

int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(handle slice, handle *device) {
    *device = handle_of(gpu_of(slice), WHOLE);
    return SUCCESS;
}
