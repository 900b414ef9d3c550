#pragma once

#include <spool/autograd/ops/activations.hpp>
#include <spool/autograd/ops/arithmetic.hpp>
#include <spool/autograd/ops/attention.hpp>
#include <spool/autograd/ops/convolution.hpp>
#include <spool/autograd/ops/indexing.hpp>
#include <spool/autograd/ops/joining.hpp>
#include <spool/autograd/ops/linalg.hpp>
#include <spool/autograd/ops/logic.hpp>
#include <spool/autograd/ops/losses.hpp>
#include <spool/autograd/ops/normalization.hpp>
#include <spool/autograd/ops/ordering.hpp>
#include <spool/autograd/ops/pointwise.hpp>
#include <spool/autograd/ops/products.hpp>
#include <spool/autograd/ops/reductions.hpp>
#include <spool/autograd/ops/slicing.hpp>
#include <spool/autograd/ops/views.hpp>
