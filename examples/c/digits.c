/* Reads handwritten digits with the LeNet of mnist.tl. From the top folder:
 *
 *   tensorlang run examples/mnist.tl --set save=lenet.safetensors
 *   tensorlang build examples/mnist.tl --target native --size n=1 --restore lenet.safetensors --output model
 *   cc examples/c/digits.c -Imodel model/libmnist.a -pthread -o digits
 *   ./digits examples/c/seven.pgm
 */
#include <stdio.h>

#include "mnist.h"

enum { SIDE = 28 };

/* A PGM file, plain or binary, with white on black. Gives whether it could be read. */
static int read_picture(const char *path, uint8_t *pixels) {
  FILE *file = fopen(path, "rb");
  if (!file) return 0;
  int kind, width, height, white, count = 0;
  if (fscanf(file, "P%d %d %d %d", &kind, &width, &height, &white) == 4 && (kind == 2 || kind == 5) &&
      width == SIDE && height == SIDE && white == 255 && fgetc(file) != EOF) {
    for (int level; count < SIDE * SIDE; pixels[count++] = (uint8_t)level) {
      if (kind == 5 ? (level = fgetc(file)) == EOF : fscanf(file, "%d", &level) != 1) break;
    }
  }
  fclose(file);
  return count == SIDE * SIDE;
}

int main(int count, char **words) {
  if (count < 2) {
    fprintf(stderr, "usage: %s PICTURE.pgm...\n", words[0]);
    return 2;
  }
  mnist_context *model = mnist_create();
  if (!model) {
    fprintf(stderr, "%s\n", mnist_error(NULL));
    return 1;
  }
  int status = 0;
  for (int i = 1; i < count; i++) {
    uint8_t pixels[SIDE * SIDE];
    int32_t digit;
    if (!read_picture(words[i], pixels)) {
      fprintf(stderr, "cannot read %s as a PGM picture of 28 by 28 pixels, from 0 to 255\n", words[i]);
      status = 1;
    } else if (mnist_Predict(model, pixels, &digit) != 0) {
      fprintf(stderr, "%s\n", mnist_error(model));
      status = 1;
    } else {
      printf("%s: %d\n", words[i], (int)digit);
    }
  }
  mnist_destroy(model);
  return status;
}
