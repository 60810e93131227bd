// The part of the CUDA driver API that Shardwright loads, after cuda.h.

#include "shardwright/tests/simulated_cuda/graph.h"
#include "shardwright/tests/simulated_cuda/grid.h"
#include "shardwright/tests/simulated_cuda/journal.h"

#include <cstring>
#include <sstream>

using namespace shardwright::simulator;

struct CUevent_st {
  Context *context;
  bool timed;
  std::shared_ptr<Marker> marker;
};

namespace {

bool initialized = false;

/// Page-locked host memory, by start, with its size.
std::map<const char *, size_t> pinned;

bool isPinned(const void *host) {
  auto next = pinned.upper_bound(static_cast<const char *>(host));
  return next != pinned.begin() &&
         host < std::prev(next)->first + std::prev(next)->second;
}

void requireInitialized() {
  if (!initialized)
    fail(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called");
}

void *toPointer(CUdeviceptr address) { return std::bit_cast<void *>(address); }

/// A huge tensor that is mostly zeros then takes little of the host's memory.
void copyChangedPages(void *target, const void *source, size_t size) {
  constexpr size_t kPage = 4096;
  for (size_t offset = 0; offset < size; offset += kPage) {
    char *to = static_cast<char *>(target) + offset;
    const char *from = static_cast<const char *>(source) + offset;
    if (size_t length = std::min(kPage, size - offset);
        std::memcmp(to, from, length) != 0)
      std::memcpy(to, from, length);
  }
}

CUresult enqueue(CUstream stream, std::string name,
                 const std::function<void(Footprint &)> &work) {
  return apiCall([&] {
    Stream::get(stream).enqueue({std::move(name), [work](Footprint &footprint) {
                                   work(footprint);
                                   return true;
                                 }});
  });
}

/// The runtime's own PTX has its source as comments, which runs in its place.
std::string withoutRealPtx(const char *image) {
  constexpr std::string_view kMark = "//cu ";
  if (!std::strstr(image, "\n.target sm_80"))
    return image;
  std::istringstream lines(image);
  std::string source;
  for (std::string line; std::getline(lines, line);)
    if (line.starts_with(kMark))
      source += line.substr(kMark.size()) + "\n";
  return source.empty() ? image : makeImage(/*isPtx=*/true, "80", source);
}

} // namespace

//===-- Devices and contexts ----------------------------------------------===//

CUresult cuInit(unsigned) {
  return apiCall([] {
    if (deviceCount() == 0)
      returnStatus(CUDA_ERROR_NO_DEVICE);
    initialized = true;
  });
}

CUresult cuDriverGetVersion(int *version) {
  *version = driverVersion();
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult status, const char **text) {
  switch (status) {
  case CUDA_ERROR_OUT_OF_MEMORY:
    *text = "out of memory";
    break;
  case CUDA_ERROR_ILLEGAL_ADDRESS:
    *text = "an illegal memory access was encountered";
    break;
  default:
    *text = "a fault that the simulator has printed";
  }
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  return apiCall([&] {
    requireInitialized();
    *count = deviceCount();
  });
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  return apiCall([&] {
    requireInitialized();
    *device = primaryContext(ordinal).device;
  });
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute,
                              CUdevice) {
  return apiCall([&] {
    if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
      *value = computeCapability() / 10;
    else if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
      *value = computeCapability() % 10;
    else
      fail(CUDA_ERROR_NOT_SUPPORTED, "this attribute is not simulated");
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *handle, CUdevice device) {
  return apiCall([&] {
    requireInitialized();
    Context &context = primaryContext(device);
    ++context.retainCount;
    *handle = reinterpret_cast<CUcontext>(&context);
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return apiCall([&] {
    Context &context = primaryContext(device);
    if (context.retainCount == 0)
      fail(CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
    if (--context.retainCount > 0)
      return;
    context.stickyError = CUDA_SUCCESS;
    deallocateAll(device);
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  contextStack().push_back(reinterpret_cast<Context *>(context));
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  *context = reinterpret_cast<CUcontext>(
      contextStack().empty() ? nullptr : contextStack().back());
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  if (contextStack().empty())
    return CUDA_ERROR_INVALID_CONTEXT;
  if (context)
    cuCtxGetCurrent(context);
  contextStack().pop_back();
  return CUDA_SUCCESS;
}

//===-- Memory ------------------------------------------------------------===//

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  return apiCall([&] {
    *free = freeBytes(currentContext().device);
    *total = kDeviceMemory;
  });
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
  return apiCall([&] {
    forbidDuringCapture("cuMemAlloc");
    *address =
        std::bit_cast<CUdeviceptr>(allocate(currentContext().device, size));
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return apiCall([&] {
    forbidDuringCapture("cuMemFree");
    currentContext();
    deallocate(toPointer(address));
  });
}

CUresult cuMemHostAlloc(void **host, size_t size, unsigned) {
  return apiCall([&] {
    forbidDuringCapture("cuMemHostAlloc");
    currentContext();
    auto *start = new char[size];
    pinned[start] = size;
    *host = start;
  });
}

CUresult cuMemFreeHost(void *host) {
  return apiCall([&] {
    if (pinned.erase(static_cast<char *>(host)) == 0)
      fail(CUDA_ERROR_INVALID_VALUE, "not from cuMemHostAlloc");
    delete[] static_cast<char *>(host);
  });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes,
                                void **values, CUdeviceptr address) {
  return apiCall([&] {
    std::optional<int> device = findOwner(toPointer(address));
    unsigned hostType = isPinned(toPointer(address)) ? CU_MEMORYTYPE_HOST : 0;
    for (unsigned i = 0; i < count; ++i) {
      if (attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
        *static_cast<unsigned *>(values[i]) =
            device ? CU_MEMORYTYPE_DEVICE : hostType;
      else if (attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
        *static_cast<int *>(values[i]) = device.value_or(CU_DEVICE_INVALID);
      else
        fail(CUDA_ERROR_NOT_SUPPORTED, "this attribute is not simulated");
    }
  });
}

// Pageable host memory is the caller's again when a copy returns. The driver
// may get there by waiting for the stream, which is what happens here.
static CUresult copyWithHost(CUstream stream, const void *host,
                             std::string name,
                             const std::function<void(Footprint &)> &work) {
  note(name);
  if (CUresult status = enqueue(stream, std::move(name), work))
    return status;
  return apiCall([&] {
    if (isPinned(host))
      return;
    note("the host waits for a copy");
    Stream::get(stream).synchronize();
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void *host, size_t size,
                           CUstream stream) {
  return copyWithHost(stream, host, "cuMemcpyHtoDAsync", [=](Footprint &use) {
    use.open(toPointer(target), size).write(0, size);
    copyChangedPages(toPointer(target), host, size);
  });
}

CUresult cuMemcpyDtoHAsync(void *host, CUdeviceptr source, size_t size,
                           CUstream stream) {
  return copyWithHost(stream, host, "cuMemcpyDtoHAsync", [=](Footprint &use) {
    use.open(toPointer(source), size).read(0, size);
    std::memcpy(host, toPointer(source), size);
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t size,
                           CUstream stream) {
  return enqueue(stream, "cuMemcpyDtoDAsync", [=](Footprint &use) {
    if (target < source + size && source < target + size)
      fail(CUDA_ERROR_LAUNCH_FAILED, "the two ranges overlap");
    std::string bytes = use.open(toPointer(source), size).save(0, size);
    use.open(toPointer(target), size).restore(0, size, bytes);
  });
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t size,
                         CUstream stream) {
  return enqueue(stream, "cuMemsetD8Async", [=](Footprint &use) {
    use.open(toPointer(target), size).write(0, size);
    std::memset(toPointer(target), value, size);
  });
}

// With unified addressing, page-locked memory has one address everywhere.
CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr address,
                              cuuint32_t value, unsigned) {
  return enqueue(stream, "cuStreamWriteValue32", [=](Footprint &use) {
    auto *word = static_cast<cuuint32_t *>(toPointer(address));
    if (!isPinned(word))
      use.open(word, sizeof(value)).write(0, sizeof(value));
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
  });
}

//===-- Streams and events ------------------------------------------------===//

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) {
  return apiCall([&] {
    currentContext();
    *least = 0;
    *greatest = -5;
  });
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int) {
  return apiCall([&] {
    if (flags != CU_STREAM_NON_BLOCKING)
      fail(CUDA_ERROR_NOT_SUPPORTED, "the default stream is not simulated");
    *stream = reinterpret_cast<CUstream>(new Stream(currentContext()));
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return apiCall([&] { delete reinterpret_cast<Stream *>(stream); });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return apiCall([&] { Stream::get(stream).synchronize(); });
}

CUresult cuStreamQuery(CUstream stream) {
  note("cuStreamQuery");
  return apiCall([&] {
    if (!Stream::get(stream).query())
      returnStatus(CUDA_ERROR_NOT_READY);
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  return apiCall([&] {
    Stream &waiter = Stream::get(stream);
    // An event that was never recorded holds nothing back.
    if (event->marker)
      waiter.wait(event->marker);
  });
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  return apiCall([&] {
    *event = new CUevent_st{&currentContext(),
                            (flags & CU_EVENT_DISABLE_TIMING) == 0};
  });
}

CUresult cuEventDestroy(CUevent event) {
  return apiCall([&] { delete event; });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return apiCall([&] {
    requireCurrent(*event->context, "the event");
    event->marker = Stream::get(stream).record();
  });
}

CUresult cuEventQuery(CUevent event) {
  note("cuEventQuery");
  return apiCall([&] {
    if (event->marker && event->marker->captured)
      fail(CUDA_ERROR_CAPTURED_EVENT, "the host waits for a captured event");
    Stream::progress();
    requireCurrent(*event->context, "the event");
    if (!event->marker)
      return;
    if (!event->marker->reached)
      returnStatus(CUDA_ERROR_NOT_READY);
    hostClock().join(event->marker->clock);
  });
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  return apiCall([&] {
    for (CUevent event : {start, end}) {
      if (!event->timed || !event->marker || event->marker->captured)
        fail(CUDA_ERROR_INVALID_HANDLE, "the event holds no time");
      if (!event->marker->reached)
        returnStatus(CUDA_ERROR_NOT_READY);
    }
    *milliseconds = std::chrono::duration<float, std::milli>(
                        end->marker->time - start->marker->time)
                        .count();
  });
}

//===-- Modules and launches ----------------------------------------------===//

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  return apiCall([&] {
    *module = reinterpret_cast<CUmodule>(
        new Module(currentContext(),
                   withoutRealPtx(static_cast<const char *>(image)).c_str()));
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return apiCall([&] { delete reinterpret_cast<Module *>(module); });
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module,
                             const char *name) {
  return apiCall([&] {
    *function = reinterpret_cast<CUfunction>(
        &reinterpret_cast<Module *>(module)->function(name));
  });
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute,
                            int value) {
  return apiCall([&] {
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
      fail(CUDA_ERROR_NOT_SUPPORTED, "this attribute is not simulated");
    if (value < 0 || static_cast<Word>(value) > kMaxDynamicSharedBytes)
      fail(CUDA_ERROR_INVALID_VALUE,
           "not every GPU has {} bytes of shared memory for a block", value);
    reinterpret_cast<Function *>(handle)->maxDynamicSharedBytes = value;
  });
}

CUresult cuLaunchKernel(CUfunction handle, unsigned gridX, unsigned gridY,
                        unsigned gridZ, unsigned blockX, unsigned blockY,
                        unsigned blockZ, unsigned sharedBytes, CUstream stream,
                        void **arguments, void **) {
  return apiCall([&] {
    const auto &function = *reinterpret_cast<Function *>(handle);
    requireCurrent(*function.context, "kernel " + function.name);
    if (!Stream::get(stream).capture)
      note("cuLaunchKernel");
    Stream::get(stream).enqueue(makeLaunch(function, {gridX, gridY, gridZ},
                                           {blockX, blockY, blockZ},
                                           sharedBytes, arguments));
  });
}

//===-- Graphs ------------------------------------------------------------===//

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode) {
  return apiCall([&] {
    Stream &stream = Stream::get(handle);
    if (stream.capture)
      fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is already being captured");
    stream.capture = std::make_shared<Capture>(stream);
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *graph) {
  return apiCall([&] {
    *graph = nullptr;
    Stream &stream = Stream::get(handle);
    std::shared_ptr<Capture> capture = stream.capture;
    if (!capture)
      fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured");
    *graph = reinterpret_cast<CUgraph>(new Graph(capture->finish(stream)));
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return apiCall([&] { delete reinterpret_cast<Graph *>(graph); });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
                                     unsigned long long) {
  return apiCall([&] {
    *executable = reinterpret_cast<CUgraphExec>(
        new GraphExecutable(*reinterpret_cast<Graph *>(graph)));
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return apiCall(
      [&] { delete reinterpret_cast<GraphExecutable *>(executable); });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  note("cuGraphLaunch");
  return apiCall([&] {
    reinterpret_cast<GraphExecutable *>(executable)
        ->launch(Stream::get(stream));
  });
}
