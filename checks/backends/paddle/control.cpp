// y = x + 1. "paddle/extension.h" has these two headers and many more, and takes far longer.
#include <vector>

#include "paddle/phi/api/ext/op_meta_info.h"
#include "paddle/phi/api/include/api.h"

std::vector<paddle::Tensor> AddOne(const paddle::Tensor& x) {
  paddle::Tensor y = paddle::experimental::empty_like(x);
  for (int64_t at = 0; at < x.numel(); ++at) y.data<float>()[at] = x.data<float>()[at] + 1;
  return {y};
}

PD_BUILD_OP(opdoctor_add_one).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(AddOne));
