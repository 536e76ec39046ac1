/* libco programs include this name. Contexts are the library's own, so it declares nothing. */
#ifndef COCTX_H
#define COCTX_H

#include <stdlib.h>

#endif
