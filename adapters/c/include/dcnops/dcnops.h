/* The C interface of dcnops: C99, in the library dcnops_c. docs/c.md explains it.
 *
 * Each struct starts with its size, so that later versions can add to its end. Start from its
 * DCNOPS_..._INIT, which also holds the defaults. A function that can fail returns a status, and
 * fills `error` unless that is null. After a failure it has written nothing else. */
#ifndef DCNOPS_DCNOPS_H
#define DCNOPS_DCNOPS_H

/* NOLINTBEGIN(modernize-use-using) */
#include <stddef.h>
#include <stdint.h>

#if defined(_WIN32) && defined(DCNOPS_C_EXPORTS)
#define DCNOPS_API __declspec(dllexport)
#elif defined(__GNUC__) && !defined(_WIN32)
#define DCNOPS_API __attribute__((visibility("default")))
#else
#define DCNOPS_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t dcnops_status;
enum {
  DCNOPS_OK,
  DCNOPS_INVALID_ARGUMENT,
  DCNOPS_SHAPE_MISMATCH,
  DCNOPS_BUFFER_TOO_SMALL,
  DCNOPS_TOO_LARGE,
  DCNOPS_OVERLAP,
  DCNOPS_WRONG_PACKING,
  DCNOPS_UNSUPPORTED_ISA,
  DCNOPS_OUT_OF_MEMORY,
  DCNOPS_THREAD_FAILURE
};

typedef struct dcnops_error {
  char message[240]; /* names the argument, the rule and the sizes; empty on success */
} dcnops_error;

enum { DCNOPS_FLOAT32, DCNOPS_FLOAT16 };
enum { DCNOPS_NCHW, DCNOPS_NHWC };
enum { DCNOPS_BORDER_ZERO, DCNOPS_BORDER_CLAMP, DCNOPS_BORDER_CLAMP_INSIDE };
enum { DCNOPS_PRECISION_FULL, DCNOPS_PRECISION_BITS16, DCNOPS_PRECISION_BITS8 };
enum { DCNOPS_PIXEL, DCNOPS_NORMALIZED, DCNOPS_NORMALIZED_ALIGN_CORNERS };
enum {
  DCNOPS_ISA_SCALAR,
  DCNOPS_ISA_SSE2,
  DCNOPS_ISA_NEON,
  DCNOPS_ISA_AVX2,
  DCNOPS_ISA_AVX512,
  DCNOPS_ISA_WASM,
  DCNOPS_ISA_RVV,
  DCNOPS_ISA_VSX,
  DCNOPS_ISA_WIDEST = 255
};
enum {
  DCNOPS_ACTIVATION_NONE,
  DCNOPS_ACTIVATION_RELU,
  DCNOPS_ACTIVATION_LEAKY_RELU,
  DCNOPS_ACTIVATION_CLIP,
  DCNOPS_ACTIVATION_SIGMOID,
  DCNOPS_ACTIVATION_SWISH,
  DCNOPS_ACTIVATION_HARD_SWISH,
  DCNOPS_ACTIVATION_MISH
};

/* "0.1.0", and the instruction set that operators get on this CPU. */
DCNOPS_API const char* dcnops_version(void);
DCNOPS_API const char* dcnops_isa_name(void);

/* Threads */

typedef void dcnops_task(void* context, int index);

/* Calls task(context, i) once for each i in [0, count), in any order and on any threads, and
 * returns 0 when all have ended. Any other result fails the call, whose output is then undefined.
 */
typedef int dcnops_fork_join(void* user, int count, dcnops_task* task, void* context);

/* Wherever one is asked for, null means the calling thread alone. */
typedef struct dcnops_threads {
  size_t size;
  int32_t tasks;
  dcnops_fork_join* fork_join;
  void* user;
} dcnops_threads;

/* clang-format off */
#define DCNOPS_THREADS_INIT {sizeof(dcnops_threads), 1, NULL, NULL}
/* clang-format on */

/* A pool for callers that have none. `threads` counts the caller, and 0 means one for each hardware
 * thread. To use it, give dcnops_pool_fork_join with the pool as `user`. */
typedef struct dcnops_pool dcnops_pool;
DCNOPS_API dcnops_status dcnops_create_pool(int32_t threads, dcnops_pool** pool,
                                            dcnops_error* error);
DCNOPS_API void dcnops_destroy_pool(dcnops_pool* pool);
DCNOPS_API int32_t dcnops_pool_size(const dcnops_pool* pool);
DCNOPS_API int dcnops_pool_fork_join(void* user, int count, dcnops_task* task, void* context);

/* For hosts whose parallel loop hands out ranges, as torch_parallel_for does: give
 * dcnops_range_fork_join, with the address of a dcnops_parallel_for* variable as `user`. */
typedef void dcnops_range_task(int64_t begin, int64_t end, void* context);
typedef int32_t dcnops_parallel_for(int64_t begin, int64_t end, int64_t grain,
                                    dcnops_range_task* task, void* context);
DCNOPS_API int dcnops_range_fork_join(void* user, int count, dcnops_task* task, void* context);

/* Operators. They are immutable, so threads may share one. */

typedef struct dcnops_operator dcnops_operator;

typedef struct dcnops_options {
  size_t size;
  int32_t type, layout; /* of the input */
  int32_t border;
  int32_t max_isa;
} dcnops_options;

typedef struct dcnops_conv_params {
  size_t size;
  int64_t weights_shape[4]; /* outputs, channels / groups, kh, kw */
  int64_t stride[2];        /* h, w */
  int64_t padding[4];       /* top, left, bottom, right */
  int64_t dilation[2];
  int64_t groups, offset_groups;
  int32_t mask_is_logits;
  int32_t precision;
  int32_t activation;
  const float *activation_alpha, *activation_beta; /* null for the activation's defaults */
} dcnops_conv_params;

typedef struct dcnops_dcn_v3_params {
  size_t size;
  int64_t kernel[2], stride[2], padding[4], dilation[2];
  int64_t groups;
  float offset_scale;
  int32_t remove_center, softmax;
  int32_t activation;
  const float *activation_alpha, *activation_beta;
} dcnops_dcn_v3_params;

typedef struct dcnops_attention_params {
  size_t size;
  int64_t heads;
  int32_t softmax;
  const float* box_scale; /* null unless the references are boxes */
} dcnops_attention_params;

typedef struct dcnops_sample_params {
  size_t size;
  int32_t coordinates;
  int32_t reserved; /* 0. As padding, it would let a later member leave the size as it is */
} dcnops_sample_params;

/* clang-format off */
#define DCNOPS_OPTIONS_INIT \
  {sizeof(dcnops_options), DCNOPS_FLOAT32, DCNOPS_NCHW, DCNOPS_BORDER_ZERO, DCNOPS_ISA_WIDEST}
#define DCNOPS_CONV_PARAMS_INIT \
  {sizeof(dcnops_conv_params), {0}, {1, 1}, {0}, {1, 1}, 1, 1, 0, 0, 0, NULL, NULL}
#define DCNOPS_DCN_V3_PARAMS_INIT \
  {sizeof(dcnops_dcn_v3_params), {3, 3}, {1, 1}, {0}, {1, 1}, 1, 1, 0, 0, 0, NULL, NULL}
#define DCNOPS_ATTENTION_PARAMS_INIT {sizeof(dcnops_attention_params), 1, 0, NULL}
#define DCNOPS_SAMPLE_PARAMS_INIT {sizeof(dcnops_sample_params), DCNOPS_PIXEL, 0}
/* clang-format on */

DCNOPS_API dcnops_status dcnops_create_deform_conv(const dcnops_conv_params* params,
                                                   const dcnops_options* options,
                                                   dcnops_operator** op, dcnops_error* error);
/* The convolution with the plain one that makes its offsets: DCNv2 with `mask_is_logits`, and
 * otherwise DCNv1. */
DCNOPS_API dcnops_status dcnops_create_deform_module(const dcnops_conv_params* params,
                                                     const dcnops_options* options,
                                                     dcnops_operator** op, dcnops_error* error);
DCNOPS_API dcnops_status dcnops_create_dcn_v3(const dcnops_dcn_v3_params* params,
                                              const dcnops_options* options, dcnops_operator** op,
                                              dcnops_error* error);
DCNOPS_API dcnops_status dcnops_create_dcn_v4(const dcnops_dcn_v3_params* params,
                                              const dcnops_options* options, dcnops_operator** op,
                                              dcnops_error* error);
/* The options' layout must be DCNOPS_NHWC. */
DCNOPS_API dcnops_status dcnops_create_deform_attention(const dcnops_attention_params* params,
                                                        const dcnops_options* options,
                                                        dcnops_operator** op, dcnops_error* error);
DCNOPS_API dcnops_status dcnops_create_sample(const dcnops_sample_params* params,
                                              const dcnops_options* options, dcnops_operator** op,
                                              dcnops_error* error);
DCNOPS_API void dcnops_destroy(dcnops_operator* op);

/* A convolution's first choice of product, within the precision that it was allowed. Other
 * operators give DCNOPS_PRECISION_FULL and "float32". */
DCNOPS_API int32_t dcnops_precision(const dcnops_operator* op);
DCNOPS_API const char* dcnops_product_name(const dcnops_operator* op);

/* The product that runs with these packed weights. It is wider than the first choice if dcnops_pack
 * found that they need that. */
DCNOPS_API int32_t dcnops_packed_precision(const dcnops_operator* op, const void* packed,
                                           size_t packed_bytes);
DCNOPS_API const char* dcnops_packed_product_name(const dcnops_operator* op, const void* packed,
                                                  size_t packed_bytes);

/* 0 for operators without weights. */
DCNOPS_API size_t dcnops_packed_bytes(const dcnops_operator* op);

/* Rearranges a convolution's dense weights and its bias, which may be null. Both have that type. */
DCNOPS_API dcnops_status dcnops_pack(const dcnops_operator* op, int32_t type, const void* weights,
                                     size_t weights_bytes, const void* bias, size_t bias_bytes,
                                     void* packed, size_t packed_bytes, dcnops_error* error);

/* The same for a module. Its offset weights are (2GP, channels, kh, kw), or (3GP, ...) with
 * `mask_is_logits`, for G offset groups of P points. Either bias may be null. */
DCNOPS_API dcnops_status dcnops_pack_module(const dcnops_operator* op, int32_t type,
                                            const void* offset_weights, size_t offset_weights_bytes,
                                            const void* offset_bias, size_t offset_bias_bytes,
                                            const void* weights, size_t weights_bytes,
                                            const void* bias, size_t bias_bytes, void* packed,
                                            size_t packed_bytes, dcnops_error* error);

/* Tells, at the speed of memory, whether weights have changed since they were packed. It is no
 * cryptographic hash, and its values are not a format to store. */
DCNOPS_API uint64_t dcnops_fingerprint(const void* data, size_t bytes);

/* Shapes and strides are (n, c, h, w) in either layout. A sequence is NHWC, (n, c, 1, length).
 * `grid` is (ho, wo) for sampling and (1, queries) for attention; other operators ignore it. */
DCNOPS_API dcnops_status dcnops_plan(const dcnops_operator* op, const int64_t input[4],
                                     const int64_t grid[2], int32_t tasks, int64_t output[4],
                                     size_t* workspace_bytes, dcnops_error* error);

/* The input has the options' type and layout, and the output that type. All others are free. */
typedef struct dcnops_tensor {
  size_t size;
  const void* data; /* the output's is written */
  size_t bytes;
  int32_t type, layout;
  int32_t channel_block;
  int64_t shape[4];
  int64_t strides[4]; /* in elements; all zero means dense */
} dcnops_tensor;

typedef struct dcnops_level {
  int64_t h, w, start, points;
} dcnops_level;

/* Whatever the operator lacks must be null. */
typedef struct dcnops_call {
  size_t size;
  const dcnops_tensor* input;      /* or attention's value */
  const dcnops_tensor* offset;     /* or v4's offset_mask, attention's locations, sampling's grid */
  const dcnops_tensor* mask;       /* or attention's weights */
  const dcnops_tensor* references; /* with them, attention's locations are offsets */
  const dcnops_tensor* output;
  const dcnops_level* levels;
  size_t level_count;
  const void* packed;
  size_t packed_bytes;
  void* workspace;
  size_t workspace_bytes;
  const dcnops_threads* threads;
} dcnops_call;

/* clang-format off */
#define DCNOPS_TENSOR_INIT {sizeof(dcnops_tensor), NULL, 0, DCNOPS_FLOAT32, DCNOPS_NCHW, 1, {0}, {0}}
#define DCNOPS_CALL_INIT \
  {sizeof(dcnops_call), NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, 0, NULL, 0, NULL}
/* clang-format on */

/* Allocates nothing. */
DCNOPS_API dcnops_status dcnops_run(const dcnops_operator* op, const dcnops_call* call,
                                    dcnops_error* error);

/* On `bytes` bytes of that type. `output` is `input` itself, or apart from it. */
DCNOPS_API dcnops_status dcnops_swish(int32_t type, const void* input, void* output, size_t bytes,
                                      float alpha, const dcnops_threads* threads,
                                      dcnops_error* error);
DCNOPS_API dcnops_status dcnops_hard_swish(int32_t type, const void* input, void* output,
                                           size_t bytes, float alpha, float beta,
                                           const dcnops_threads* threads, dcnops_error* error);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-use-using) */

#endif
