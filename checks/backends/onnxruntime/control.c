/* Compiled after add_one.h: registers its kernel as opdoctor.control:AddOne. */
static const char *control_name(const Op *op) { return "AddOne"; }

#ifdef _WIN32
__declspec(dllexport)
#else
__attribute__((visibility("default")))
#endif
Status RegisterCustomOps(void *options, const ApiBase *base) {
  static Op op;
  void *domain;
  Status status;
  api = base->get_api(11);
  op = add_one_op(control_name);
  if ((status = CreateDomain("opdoctor.control", &domain)) || (status = AddOp(domain, &op)))
    return status;
  return AttachDomain(options, domain);
}
