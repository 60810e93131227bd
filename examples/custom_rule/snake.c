/* The op's kernels for the CPU. Each device calls them on its own shards. */

#include "kernel.h"

#include <math.h>
#include <string.h>

const char *snake(const SwKernelCall *call) {
  const SwShard *shard = &call->inputs[0];
  if (strcmp(shard->type, "f32") != 0)
    return "snake takes f32";
  const float *x = shard->data, *alpha = call->inputs[1].data;
  float *y = call->outputs[0].data;
  for (int64_t row = 0; row < shard->extents[0]; ++row)
    for (int64_t c = 0; c < shard->extents[1]; ++c) {
      int64_t i = row * shard->shape[1] + c;
      float sine = sinf(alpha[c] * x[i]);
      y[i] = x[i] + sine * sine / alpha[c];
    }
  return NULL;
}

/* From x, alpha and dy to dx and dalpha, which sums this device's rows only. */
const char *snakeGradient(const SwKernelCall *call) {
  const SwShard *shard = &call->inputs[0];
  if (strcmp(shard->type, "f32") != 0)
    return "snake takes f32";
  const float *x = shard->data, *alpha = call->inputs[1].data;
  const float *dy = call->inputs[2].data;
  float *dx = call->outputs[0].data, *dalpha = call->outputs[1].data;
  memset(dalpha, 0, shard->extents[1] * sizeof(float));
  for (int64_t row = 0; row < shard->extents[0]; ++row)
    for (int64_t c = 0; c < shard->extents[1]; ++c) {
      int64_t i = row * shard->shape[1] + c;
      float a = alpha[c], sine = sinf(a * x[i]), slope = sinf(2 * a * x[i]);
      dx[i] = dy[i] * (1 + slope);
      dalpha[c] += dy[i] * (x[i] * slope - sine * sine / a) / a;
    }
  return NULL;
}
