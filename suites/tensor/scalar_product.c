// The baseline: prints the fastest CPU time, in milliseconds, of a scalar 512x512x512 product of floats.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { SIZE = 512, RUN_COUNT = 5 };
float a[SIZE][SIZE], b[SIZE][SIZE], c[SIZE][SIZE];

int main(void) {
    for (int i = 0; i < SIZE * SIZE; i++) a[i / SIZE][i % SIZE] = drand48(), b[i / SIZE][i % SIZE] = drand48();
    double fastest = 1e9;
    for (int run = 0; run < RUN_COUNT; run++) {
        clock_t start = clock();
        // This loop order is the fastest for scalar code: it is sequential, and has no chain of dependent additions.
        for (int i = 0; i < SIZE; i++)
            for (int k = 0; k < SIZE; k++)
                for (int j = 0; j < SIZE; j++) c[i][j] += a[i][k] * b[k][j];
        double milliseconds = (clock() - start) * 1e3 / CLOCKS_PER_SEC;
        if (milliseconds < fastest) fastest = milliseconds;
    }
    printf("%.1f\n", fastest);
}
