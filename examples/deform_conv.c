/* A DCNv2 layer through the C interface. docs/c.md explains it. */
#include <dcnops/dcnops.h>
#include <stdio.h>
#include <stdlib.h>

enum { side = 5, pixels = side * side, points = 9 };

static dcnops_error error;

static void check(dcnops_status status) {
  if (status == DCNOPS_OK) return;
  fprintf(stderr, "%s\n", error.message);
  exit(1);
}

static float* filled(int count, float value) {
  float* const values = malloc((size_t)count * sizeof(float));
  if (values == NULL) exit(1);
  for (int i = 0; i < count; ++i) values[i] = value;
  return values;
}

static dcnops_tensor image(int channels, float value) {
  dcnops_tensor tensor = DCNOPS_TENSOR_INIT; /* float32, NCHW and dense */
  tensor.data = filled(channels * pixels, value);
  tensor.bytes = (size_t)channels * pixels * sizeof(float);
  tensor.shape[0] = 1;
  tensor.shape[1] = channels;
  tensor.shape[2] = tensor.shape[3] = side;
  return tensor;
}

int main(void) {
  /* Once for each model: make the operator, and pack its weights. */
  const dcnops_options options = DCNOPS_OPTIONS_INIT;
  dcnops_conv_params params = DCNOPS_CONV_PARAMS_INIT;
  params.weights_shape[0] = 1;
  params.weights_shape[1] = 2;
  params.weights_shape[2] = params.weights_shape[3] = 3;
  for (int i = 0; i < 4; ++i) params.padding[i] = 1;
  dcnops_operator* op = NULL;
  check(dcnops_create_deform_conv(&params, &options, &op, &error));

  float* const weights = filled(2 * points, 1);
  const float bias = 0.25F;
  dcnops_call call = DCNOPS_CALL_INIT;
  call.packed_bytes = dcnops_packed_bytes(op);
  void* const packed = malloc(call.packed_bytes);
  check(dcnops_pack(op, DCNOPS_FLOAT32, weights, sizeof(float) * 2 * points, &bias, sizeof bias,
                    packed, call.packed_bytes, &error));
  free(weights);
  call.packed = packed;

  dcnops_pool* pool = NULL;
  check(dcnops_create_pool(2, &pool, &error));
  const dcnops_threads threads = {sizeof threads, dcnops_pool_size(pool), dcnops_pool_fork_join,
                                  pool};
  call.threads = &threads;

  /* Once for each shape: the output's shape, and the workspace. */
  const dcnops_tensor x = image(2, 1), offset = image(2 * points, 0.5F), mask = image(points, 1);
  dcnops_tensor y = image(1, 0);
  check(dcnops_plan(op, x.shape, NULL, threads.tasks, y.shape, &call.workspace_bytes, &error));
  call.workspace = malloc(call.workspace_bytes);

  call.input = &x;
  call.offset = &offset;
  call.mask = &mask;
  call.output = &y;
  check(dcnops_run(op, &call, &error));

  /* On each axis, the corner's points lie at -0.5, 0.5 and 1.5: half of the first is outside. */
  const float* const result = y.data;
  printf("dcnops %s on %s: corner %g, centre %g\n", dcnops_version(), dcnops_isa_name(), result[0],
         result[12]);
  const int right = result[0] == 2 * 2.5F * 2.5F + bias && result[12] == 2 * points + bias;

  dcnops_destroy_pool(pool);
  dcnops_destroy(op);
  const void* const blocks[] = {packed, call.workspace, x.data, offset.data, mask.data, y.data};
  for (int i = 0; i < 6; ++i) free((void*)blocks[i]);
  return right ? 0 : 1;
}
