// The smallest FFI handler: y = x + 1.
#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;
using Floats = ffi::Buffer<ffi::F32>;

static ffi::Error add_one(Floats x, ffi::Result<Floats> y) {
  for (size_t i = 0; i < x.element_count(); ++i) y->typed_data()[i] = x.typed_data()[i] + 1;
  return ffi::Error::Success();
}

#ifdef _WIN32
extern "C" __declspec(dllexport) XLA_FFI_Error* AddOne(XLA_FFI_CallFrame*);
#endif
XLA_FFI_DEFINE_HANDLER_SYMBOL(AddOne, add_one, ffi::Ffi::Bind().Arg<Floats>().Ret<Floats>());
