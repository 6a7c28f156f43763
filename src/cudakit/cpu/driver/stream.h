// Making streams, asking about them, and waiting for them.
#pragma once

#include "pool.h"

// What each sync does once it has waited.
void end_sync(Context& context) {
  for (Pool* pool : pools) pool->usage.trim_to(pool->release_threshold);
  context.report_fault();
}

// The point that a sync or a query waits for. For the legacy stream, that includes all blocking streams.
Marker end_of(Stream& stream) {
  forbid_capture_of(stream);
  forbid_unsafe_call();
  if (stream.is_legacy())
    for (Stream* other : stream.context->busy_streams)
      if (stream.waits_for(*other)) return stream.enqueue(nullptr);
  return stream.last;
}

// While a stream is capturing, NVIDIA's driver answers only queries for its context and its priority, and
// only if the capture is still valid.
Stream& usable(Stream& stream) {
  is_capturing(stream);
  return stream;
}

ENTRY(cuStreamCreateWithPriority, CUstream& handle, Flags<CU_STREAM_NON_BLOCKING> flags, int priority,
      Context& current) {
  handle = create<Stream>(&current, flags, std::clamp(priority, greatest_priority, 0)).handle();
}
OFFER(cuStreamCreate, cuStreamCreateWithPriority_body)
OFFER(cuStreamDestroy, destroy<Stream>)

ENTRY(cuStreamGetPriority, Stream& stream, int& priority) { priority = usable(stream).priority; }
ENTRY(cuStreamGetCtx, Stream& stream, CUcontext& context) { context = usable(stream).context->handle(); }
ENTRY(cuStreamGetGreenCtx, Stream&, CUgreenCtx& green_context) { green_context = nullptr; }
ENTRY(cuStreamGetFlags, Stream& stream, unsigned& flags) { flags = forbid_capture_of(stream).flags; }
ENTRY(cuStreamGetId, Stream& stream, unsigned long long& id) { id = forbid_capture_of(stream).id; }
ENTRY(cuStreamGetDevice, Stream& stream, int& device) { device = forbid_capture_of(stream).context->device; }

ENTRY(cuStreamGetCtx_v2, Stream& stream, CUcontext* context, CUgreenCtx* green_context) {
  set_if_asked(context, usable(stream).context->handle());
  set_if_asked(green_context, nullptr);
}

ENTRY(cuStreamQuery, Stream& stream) {
  REQUIRE_ELSE(is_reached(end_of(stream)), NOT_READY, "the stream has unfinished work");
  stream.context->require_no_fault();
}

ENTRY(cuStreamSynchronize, Stream& stream) {
  Context& context = *stream.context;
  wait_for(end_of(stream));
  end_sync(context);
}

ENTRY(cuCtxSynchronize_v2, Context& context) {
  forbid_capture_in(context);
  context.wait_until_idle();
  end_sync(context);
}
OFFER(cuCtxSynchronize, cuCtxSynchronize_v2_body)

ENTRY(cuLaunchHostFunc_v2, Stream& stream, CUhostFn function, void* data, Flags<CU_HOST_TASK_SPINWAIT>) {
  submit(stream, std::make_shared<HostCall>(function, data));
}
OFFER(cuLaunchHostFunc, cuLaunchHostFunc_v2_body)

ENTRY(cuStreamAddCallback, CUstream handle, CUstreamCallback callback, void* data, NoFlags) {
  Stream& stream = resolve<Stream>(handle);
  REQUIRE(callback, "the callback is null");
  forbid_capture_of(stream).enqueue([=, context = stream.context] {
    call_host([=, status = context->fault.status] { callback(handle, status, data); });
  });
}
