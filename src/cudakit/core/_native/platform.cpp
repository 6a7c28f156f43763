// The part of platform.h that only Windows builds.
#include "platform.h"

#include <windows.h>

// An ordinary sleep lasts until the next tick of the system's clock, up to 16 ms later.
void platform::sleep_for(std::chrono::nanoseconds time) {
  constexpr DWORD high_resolution = 2;  // CREATE_WAITABLE_TIMER_HIGH_RESOLUTION, which mingw-w64 10 lacks
  LARGE_INTEGER due;
  due.QuadPart = -time.count() / 100;  // A negative time is relative.
  HANDLE timer = CreateWaitableTimerExW(nullptr, nullptr, high_resolution, TIMER_ALL_ACCESS);
  if (timer && SetWaitableTimer(timer, &due, 0, nullptr, nullptr, FALSE)) WaitForSingleObject(timer, INFINITE);
  else Sleep(1);
  if (timer) CloseHandle(timer);
}
