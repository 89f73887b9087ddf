/* A stand-in for NVIDIA's driver: two cards, by the rules that cuda.h states.
 *
 * It is as unhelpful as those rules allow. Work is queued, and runs only once something waits for
 * it, so a missing wait gives wrong values. A card's memory can be touched only by work that is
 * running on that card. Memory is full of rubbish when it is new, and again once it is freed.
 */
#include <cuda.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define CARDS 2
#define CAPACITY (80ull << 30)
#define ARENA (1ull << 39) /* addresses are never used twice */
#define MOST_WORDS 512

/* What the tests read and set. */
struct { long launches, loads, uploaded, downloaded, waits, faults; } counts;
int (*count_words)(const char *kernel);
void (*run_kernel)(const char *kernel, const unsigned *sizes, const long *words);

struct CUctx_st { int card; char *arena; size_t top, used, reserved, kept; } contexts[CARDS];
struct CUkern_st { char *name; int words; };
struct CUevent_st { CUcontext context; CUstream stream; long ticket; bool is_captured; };

typedef struct Work {
    enum { WAIT, COPY, SET, FREE, LAUNCH } kind;
    struct Work *next;
    CUstream stream; /* WAIT is for this stream to have done `size` pieces of work */
    char *to, *from;
    size_t size;
    int byte;
    CUkernel kernel;
    unsigned sizes[6];
    long words[];
} Work;

struct CUgraph_st { Work *first, **end; };
struct CUstream_st {
    CUcontext context;
    bool is_blocking, is_invalidated;
    struct CUgraph_st queue, *graph;
    long queued, done;
    CUstream next;
};
typedef struct Block { char *start; size_t size; CUcontext context; struct Block *next; } Block;

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pid_t process;
static CUstream streams, legacy[CARDS];
static Block *blocks;
static __thread CUcontext stack[64];
static __thread int depth;
static __thread CUstreamCaptureMode capture_mode;

static void unlock(int *unused) { pthread_mutex_unlock(&lock); }
#define REQUIRE(condition, error) if (!(condition)) return CUDA_ERROR_##error
#define TRY(call) { CUresult status = call; if (status) return status; }
#define ENTER \
    REQUIRE(process == getpid(), NOT_INITIALIZED); \
    __attribute__((cleanup(unlock))) int held = pthread_mutex_lock(&lock)
#define CURRENT stack[depth - 1]
#define IN_CONTEXT ENTER; REQUIRE(depth, INVALID_CONTEXT)
/* A null stream may mean either default stream, so it counts as a fault. */
#define ON_STREAM(stream) \
    IN_CONTEXT; \
    counts.faults += !stream; \
    if ((size_t)stream <= 2) stream = legacy[CURRENT->card]

/* Running work */

static void run_until(CUstream stream, long ticket) {
    while (stream->done < ticket && stream->queue.first) {
        Work *work = stream->queue.first;
        CUcontext context = stream->context;
        if (!(stream->queue.first = work->next)) stream->queue.end = &stream->queue.first;
        if (work->kind == WAIT) run_until(work->stream, work->size);
        mprotect(context->arena, context->top, PROT_READ | PROT_WRITE);
        if (work->kind == COPY) memcpy(work->to, work->from, work->size);
        if (work->kind == SET) memset(work->to, work->byte, work->size);
        if (work->kind == LAUNCH) run_kernel(work->kernel->name, work->sizes, work->words);
        if (work->kind == FREE) {
            madvise(work->to, work->size, MADV_DONTNEED);
            memset(work->to, 0xDD, work->size < 1 << 16 ? work->size : 1 << 16);
        }
        mprotect(context->arena, context->top, PROT_NONE);
        stream->done++;
        free(work);
    }
}

static void append(struct CUgraph_st *list, const Work *work, const long *words) {
    size_t size = work->kind == LAUNCH ? work->kernel->words * sizeof(long) : 0;
    Work *copy = malloc(sizeof(Work) + size);
    *copy = *work, copy->next = NULL;
    memcpy(copy->words, words, size);
    *list->end = copy, list->end = &copy->next;
}

static CUresult invalidate(CUstream stream, CUresult error) {
    stream->is_invalidated = true;
    return error;
}

/* The legacy stream and the blocking streams of its context wait for each other. */
static bool are_tied(CUstream a, CUstream b) {
    CUstream own = legacy[a->context->card];
    return a != b && a->context == b->context && (a == own ? b->is_blocking : b == own && a->is_blocking);
}

static CUresult submit(CUstream stream, Work work, const long *words) {
    if (stream->graph) {
        REQUIRE(!stream->is_invalidated, STREAM_CAPTURE_INVALIDATED);
        append(stream->graph, &work, words);
        return CUDA_SUCCESS;
    }
    for (CUstream other = streams; other; other = other->next) {
        if (!are_tied(stream, other)) continue;
        if (other->graph) return invalidate(other, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
        if (other->done == other->queued) continue;
        append(&stream->queue, &(Work){WAIT, .stream = other, .size = other->queued}, NULL);
        stream->queued++;
    }
    append(&stream->queue, &work, words);
    stream->queued++;
    return CUDA_SUCCESS;
}

/* For the calls that cuda.h names "potentially unsafe" while any capture is going on. */
static CUresult refuse_in_capture(void) {
    for (CUstream stream = streams; stream; stream = stream->next)
        if (stream->graph && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED)
            return invalidate(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return CUDA_SUCCESS;
}

static CUresult wait_for(CUstream stream, long ticket) {
    if (stream->graph) return invalidate(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    TRY(refuse_in_capture());
    run_until(stream, ticket);
    CUcontext context = stream->context; /* a pool gives memory back when the host waits */
    size_t most = context->used > context->kept ? context->used : context->kept;
    if (context->reserved > most) context->reserved = most;
    return CUDA_SUCCESS;
}

static CUstream new_stream(CUcontext context, bool is_blocking) {
    CUstream stream = malloc(sizeof *stream);
    *stream = (struct CUstream_st){context, is_blocking, .next = streams};
    stream->queue.end = &stream->queue.first;
    return streams = stream;
}

/* Cards and contexts */

CUresult cuInit(unsigned flags) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    REQUIRE(!visible || *visible, NO_DEVICE);
    for (int card = 0; !process && card < CARDS; card++) {
        int kind = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        contexts[card] = (struct CUctx_st){card, mmap(NULL, ARENA, PROT_NONE, kind, -1, 0)};
        legacy[card] = new_stream(&contexts[card], false);
    }
    process = process ? process : getpid();
    ENTER;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) { *version = CUDA_VERSION; return CUDA_SUCCESS; }
CUresult cuGetErrorName(CUresult error, const char **name) { *name = "stand-in"; return CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult error, const char **text) { return cuGetErrorName(error, text); }
CUresult cuDeviceGetCount(int *count) { ENTER; *count = CARDS; return CUDA_SUCCESS; }
CUresult cuDeviceGetName(char *name, int size, CUdevice card) { strncpy(name, "stand-in", size); return CUDA_SUCCESS; }
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice card) { memset(uuid, card, sizeof *uuid); return CUDA_SUCCESS; }

CUresult cuDeviceGet(CUdevice *card, int ordinal) {
    ENTER;
    REQUIRE(ordinal >= 0 && ordinal < CARDS, INVALID_DEVICE);
    *card = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice card) {
    ENTER;
    *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9 : 0;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice card) { ENTER; *context = &contexts[card]; return CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRelease(CUdevice card) { return CUDA_SUCCESS; }
CUresult cuCtxGetCurrent(CUcontext *context) { ENTER; *context = depth ? CURRENT : NULL; return CUDA_SUCCESS; }
CUresult cuCtxGetDevice(CUdevice *card) { IN_CONTEXT; *card = CURRENT->card; return CUDA_SUCCESS; }
CUresult cuCtxPushCurrent(CUcontext context) { ENTER; stack[depth++] = context; return CUDA_SUCCESS; }

CUresult cuCtxPopCurrent(CUcontext *context) {
    IN_CONTEXT;
    if (context) *context = CURRENT;
    depth--;
    return CUDA_SUCCESS;
}

/* It replaces the top of the stack, and a null context pops it. */
CUresult cuCtxSetCurrent(CUcontext context) {
    ENTER;
    depth -= depth > 0;
    return context ? cuCtxPushCurrent(context) : CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    IN_CONTEXT;
    counts.waits++;
    for (CUstream stream = streams; stream; stream = stream->next)
        if (stream->context == CURRENT) TRY(wait_for(stream, stream->queued));
    return CUDA_SUCCESS;
}

/* Streams and events */

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    IN_CONTEXT;
    *stream = new_stream(CURRENT, !(flags & CU_STREAM_NON_BLOCKING));
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    ON_STREAM(stream);
    counts.waits++;
    TRY(submit(stream, (Work){WAIT, .stream = stream}, NULL));
    return wait_for(stream, stream->queued);
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    IN_CONTEXT;
    *event = calloc(1, sizeof **event);
    (*event)->context = CURRENT;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) { free(event); return CUDA_SUCCESS; }

CUresult cuEventRecord(CUevent event, CUstream stream) {
    ON_STREAM(stream);
    REQUIRE(event->context == stream->context, INVALID_HANDLE);
    TRY(submit(stream, (Work){WAIT, .stream = stream}, NULL));
    event->stream = stream, event->ticket = stream->queued, event->is_captured = stream->graph;
    return CUDA_SUCCESS;
}

/* No capture here spans two streams. */
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    ON_STREAM(stream);
    if (stream->graph || event->is_captured)
        return invalidate(stream->graph ? stream : event->stream, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    return submit(stream, (Work){WAIT, .stream = event->stream, .size = event->ticket}, NULL);
}

CUresult cuEventSynchronize(CUevent event) {
    ENTER;
    counts.waits++;
    return wait_for(event->stream, event->ticket);
}

/* Graphs. One serves as its own executable. */

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    ON_STREAM(stream);
    REQUIRE(stream != legacy[CURRENT->card], STREAM_CAPTURE_UNSUPPORTED);
    stream->graph = calloc(1, sizeof *stream->graph);
    stream->graph->end = &stream->graph->first, stream->is_invalidated = false;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    ON_STREAM(stream);
    *graph = stream->graph, stream->graph = NULL;
    REQUIRE(!stream->is_invalidated, STREAM_CAPTURE_INVALIDATED);
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    ON_STREAM(stream);
    for (CUstream other = streams; other; other = other->next)
        REQUIRE(!other->graph || !other->is_blocking || !are_tied(stream, other), STREAM_CAPTURE_IMPLICIT);
    *status = stream->graph ? CU_STREAM_CAPTURE_STATUS_ACTIVE + stream->is_invalidated : 0;
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    CUstreamCaptureMode before = capture_mode;
    capture_mode = *mode, *mode = before;
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiate(CUgraphExec *made, CUgraph graph, unsigned long long flags) { *made = (CUgraphExec)graph; return CUDA_SUCCESS; }

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
    ON_STREAM(stream);
    for (Work *work = ((CUgraph)graph)->first; work; work = work->next) TRY(submit(stream, *work, work->words));
    return CUDA_SUCCESS;
}

/* Memory. A context serves as its card's one pool. */

static Block **holding(CUdeviceptr address, size_t size) {
    Block **at = &blocks;
    while (*at && !((char *)address >= (*at)->start && (char *)address + size <= (*at)->start + (*at)->size))
        at = &(*at)->next;
    return at;
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties) {
    ENTER;
    REQUIRE(properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED, INVALID_VALUE);
    REQUIRE(properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE, INVALID_VALUE);
    *pool = (CUmemoryPool)&contexts[properties->location.id];
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
    REQUIRE(attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, NOT_SUPPORTED);
    ((CUcontext)pool)->kept = *(cuuint64_t *)value;
    return CUDA_SUCCESS;
}

static CUresult new_block(CUdeviceptr *address, size_t size, CUcontext context) {
    TRY(refuse_in_capture());
    REQUIRE(size, INVALID_VALUE);
    REQUIRE(size <= CAPACITY - context->used, OUT_OF_MEMORY);
    Block *block = malloc(sizeof *block);
    *block = (Block){context->arena + context->top, size, context, blocks};
    blocks = block, *address = (CUdeviceptr)block->start;
    context->top += (size + 4095) & -4096, context->used += size;
    if (context->reserved < context->used) context->reserved = context->used;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) { IN_CONTEXT; return new_block(address, size, CURRENT); }

/* The rubbish comes in stream order, so it spoils any use that does not wait. */
CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t size, CUmemoryPool pool, CUstream stream) {
    ON_STREAM(stream);
    TRY(new_block(address, size, (CUcontext)pool));
    return submit(stream, (Work){SET, .to = (char *)*address, .size = size < 1 << 20 ? size : 1 << 20, .byte = 0xAB}, NULL);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    ON_STREAM(stream);
    Block **at = holding(address, 1), *block = *at;
    REQUIRE(block && block->start == (char *)address && !stream->graph, INVALID_VALUE);
    TRY(refuse_in_capture());
    TRY(submit(stream, (Work){FREE, .to = block->start, .size = block->size}, NULL));
    block->context->used -= block->size, *at = block->next;
    free(block);
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
    TRY(cuCtxSynchronize());
    return cuMemFreeAsync(address, CU_STREAM_LEGACY);
}

CUresult cuMemGetInfo(size_t *available, size_t *total) {
    IN_CONTEXT;
    *total = CAPACITY, *available = CAPACITY - CURRENT->reserved;
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address) {
    ENTER;
    Block *block = *holding(address, 1);
    REQUIRE(block, INVALID_VALUE);
    REQUIRE(attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, NOT_SUPPORTED);
    *(int *)value = block->context->card;
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t size, CUstream stream) {
    ON_STREAM(stream);
    REQUIRE(*holding(to, size), INVALID_VALUE);
    return submit(stream, (Work){SET, .to = (char *)to, .size = size, .byte = byte}, NULL);
}

/* As for pinned memory, the host's side is not touched until the copy runs. */
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
    ON_STREAM(stream);
    REQUIRE(*holding(to, size), INVALID_VALUE);
    counts.uploaded += size;
    return submit(stream, (Work){COPY, .to = (char *)to, .from = (char *)from, .size = size}, NULL);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
    ON_STREAM(stream);
    REQUIRE(*holding(from, size), INVALID_VALUE);
    counts.downloaded += size;
    return submit(stream, (Work){COPY, .to = to, .from = (char *)from, .size = size}, NULL);
}

/* Kernels. The tests run them, through `run_kernel`; without it, they are dropped. */

CUresult cuLibraryLoadData(CUlibrary *library, const void *code, CUjit_option *a, void **b, unsigned c, CUlibraryOption *d, void **e, unsigned f) {
    ENTER;
    REQUIRE(!memcmp(code, "\177ELF", 4), INVALID_IMAGE);
    *library = (CUlibrary)++counts.loads;
    return CUDA_SUCCESS;
}

CUresult cuLibraryUnload(CUlibrary library) { return CUDA_SUCCESS; }

CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name) {
    ENTER;
    *kernel = malloc(sizeof **kernel);
    **kernel = (struct CUkern_st){strdup(name), count_words ? count_words(name) : 0};
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *grid, CUfunction function, void **arguments, void **extra) {
    CUstream stream = grid->hStream;
    ON_STREAM(stream);
    Work work = {LAUNCH, .kernel = (CUkernel)function};
    long words[MOST_WORDS];
    memcpy(work.sizes, &grid->gridDimX, sizeof work.sizes);
    unsigned threads = grid->blockDimX * grid->blockDimY * grid->blockDimZ;
    REQUIRE(grid->gridDimX && grid->gridDimX < 1u << 31 && threads && threads <= 1024, INVALID_VALUE);
    REQUIRE(work.kernel->words <= MOST_WORDS, INVALID_VALUE);
    for (int k = 0; k < work.kernel->words; k++) words[k] = *(long *)arguments[k];
    counts.launches++;
    return run_kernel && work.kernel->words ? submit(stream, work, words) : CUDA_SUCCESS;
}

/* cuda.bindings finds every function through this one. */

static CUresult missing(void) {
    fprintf(stderr, "the stand-in driver lacks a function that was called\n");
    return CUDA_ERROR_NOT_SUPPORTED;
}

static CUresult device_of(CUdevice *card, CUcontext context) {
    if (!context) return cuCtxGetDevice(card);
    *card = context->card;
    return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags, CUdriverProcAddressQueryResult *found) {
    #define OFFER(offered) if (!strcmp(name, #offered)) *function = offered
    *function = missing;
    OFFER(cuInit); OFFER(cuDriverGetVersion); OFFER(cuGetErrorName); OFFER(cuGetErrorString);
    OFFER(cuDeviceGetCount); OFFER(cuDeviceGet); OFFER(cuDeviceGetName); OFFER(cuDeviceGetUuid);
    OFFER(cuDeviceGetAttribute); OFFER(cuDevicePrimaryCtxRetain); OFFER(cuDevicePrimaryCtxRelease);
    OFFER(cuCtxGetCurrent); OFFER(cuCtxSetCurrent); OFFER(cuCtxPushCurrent); OFFER(cuCtxPopCurrent);
    OFFER(cuCtxGetDevice); OFFER(cuCtxSynchronize); OFFER(cuStreamCreate); OFFER(cuStreamSynchronize);
    OFFER(cuEventCreate); OFFER(cuEventDestroy); OFFER(cuEventRecord); OFFER(cuStreamWaitEvent);
    OFFER(cuEventSynchronize); OFFER(cuStreamBeginCapture); OFFER(cuStreamEndCapture);
    OFFER(cuStreamIsCapturing); OFFER(cuThreadExchangeStreamCaptureMode); OFFER(cuGraphLaunch);
    OFFER(cuGraphInstantiateWithFlags); OFFER(cuMemPoolCreate); OFFER(cuMemPoolSetAttribute);
    OFFER(cuMemAlloc); OFFER(cuMemAllocFromPoolAsync); OFFER(cuMemFree); OFFER(cuMemFreeAsync);
    OFFER(cuMemGetInfo); OFFER(cuPointerGetAttribute); OFFER(cuMemsetD8Async);
    OFFER(cuMemcpyHtoDAsync); OFFER(cuMemcpyDtoHAsync); OFFER(cuLibraryLoadData);
    OFFER(cuLibraryUnload); OFFER(cuLibraryGetKernel); OFFER(cuLaunchKernelEx);
    if (version >= 13000 && !strcmp(name, "cuCtxGetDevice")) *function = device_of;
    if (found) *found = CU_GET_PROC_ADDRESS_SUCCESS;
    return CUDA_SUCCESS;
}
