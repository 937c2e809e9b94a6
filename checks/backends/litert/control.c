/* An external delegate that runs the custom op AddOne, y = x + 1.
 * The wheels have no headers, so the few structures that it needs are declared here.
 * A real delegate includes tflite/c/common.h instead. */
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

#ifndef ALLOW_DYNAMIC_TENSORS
#define ALLOW_DYNAMIC_TENSORS 1
#endif

typedef struct Context Context;
typedef struct Delegate Delegate;
typedef struct { int size, data[]; } Ints;
typedef struct { Ints *inputs, *outputs; } Node;

typedef struct {
  int type;
  float *data;
  Ints *dims;
  float scale;
  int32_t zero_point, allocation_type;
  size_t bytes;
  void *allocation, *name, *delegate;
  int buffer_handle;
  char is_stale, is_variable;
  struct { int type; void *parameters; } quantization;
  void *sparsity, *dims_signature;
} Tensor;

typedef struct {
  void *init, *free, *prepare;
  int (*invoke)(Context *, Node *);
  void *profiling_string;
  int32_t builtin_code;
  const char *custom_name;
  int version;
  uint64_t later_fields[8];
} Registration;

struct Context {
  size_t tensor_count;
  int (*execution_plan)(Context *, Ints **);
  Tensor *tensors;
  void *implementation, *resize_tensor, *report_error, *add_tensors;
  int (*node_at)(Context *, int, Node **, Registration **);
  int (*replace_nodes)(Context *, Registration, const Ints *, Delegate *);
};

struct Delegate {
  void *data;
  int (*prepare)(Context *, Delegate *);
  void *copy_from_buffer, *copy_to_buffer, *free_buffer;
  int64_t flags;
  uint64_t later_fields[8];
};

static int invoke(Context *context, Node *node) {
  Tensor *x = &context->tensors[node->inputs->data[0]];
  Tensor *y = &context->tensors[node->outputs->data[0]];
  for (size_t i = 0; i < y->bytes / sizeof(float); i++) y->data[i] = x->data[i] + 1;
  return 0;
}

static int take_nodes(Context *context, Delegate *delegate) {
  Ints *plan;
  if (context->execution_plan(context, &plan)) return 1;
  Ints *taken = calloc(plan->size + 1, sizeof(int));
  for (int i = 0; i < plan->size; i++) {
    Node *node;
    Registration *op;
    context->node_at(context, plan->data[i], &node, &op);
    if (op->custom_name && !strcmp(op->custom_name, "AddOne")) taken->data[taken->size++] = plan->data[i];
  }
  Registration kernel = {.invoke = invoke, .custom_name = "AddOneDelegate", .version = 1};
  int status = context->replace_nodes(context, kernel, taken, delegate);
  free(taken);
  return status;
}

EXPORT Delegate *tflite_plugin_create_delegate(char **keys, char **values, size_t count,
                                               void (*report_error)(const char *)) {
  Delegate *delegate = calloc(1, sizeof *delegate);
  if (!delegate) return NULL;
  delegate->prepare = take_nodes;
  /* Without this, the interpreter first prepares each node itself, and stops at the custom op. */
  delegate->flags = ALLOW_DYNAMIC_TENSORS;
  return delegate;
}

EXPORT void tflite_plugin_destroy_delegate(Delegate *delegate) { free(delegate); }
