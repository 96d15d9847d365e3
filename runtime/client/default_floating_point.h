// A host's thread may flush denormals, as XLA's do, or round in another direction. Hilo's results
// must not depend on that, nor on which thread happens to do a run.
#ifndef HILO_RUNTIME_CLIENT_DEFAULT_FLOATING_POINT_H_
#define HILO_RUNTIME_CLIENT_DEFAULT_FLOATING_POINT_H_

#include <cfenv>

namespace hilo {

// While it lives, this thread keeps denormals and rounds to nearest. So do the threads that are
// started meanwhile, since they inherit the modes.
class DefaultFloatingPoint {
 public:
  DefaultFloatingPoint() {
    fegetmode(&saved_);
    fesetmode(FE_DFL_MODE);
  }
  DefaultFloatingPoint(const DefaultFloatingPoint&) = delete;
  DefaultFloatingPoint& operator=(const DefaultFloatingPoint&) = delete;
  ~DefaultFloatingPoint() { fesetmode(&saved_); }

 private:
  femode_t saved_ = {};
};

}  // namespace hilo

#endif  // HILO_RUNTIME_CLIENT_DEFAULT_FLOATING_POINT_H_
