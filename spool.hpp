#pragma once

// Everything but the opt-in headers: those for xtensor, Eigen, DLPack and Python, nn/config.hpp,
// and those in train/.

#include <spool/autograd/backward.hpp>
#include <spool/autograd/checkpoint.hpp>
#include <spool/autograd/crosscheck.hpp>
#include <spool/autograd/derivatives.hpp>
#include <spool/autograd/gradcheck.hpp>
#include <spool/autograd/ops.hpp>
#include <spool/autograd/per_example.hpp>
#include <spool/autograd/record.hpp>
#include <spool/autograd/scan.hpp>
#include <spool/autograd/tape.hpp>
#include <spool/autograd/vmap.hpp>
#include <spool/autograd/watching.hpp>
#include <spool/distributions/composite.hpp>
#include <spool/distributions/continuous.hpp>
#include <spool/distributions/discrete.hpp>
#include <spool/nn/attention.hpp>
#include <spool/nn/convolution.hpp>
#include <spool/nn/derivatives.hpp>
#include <spool/nn/embedding.hpp>
#include <spool/nn/infer.hpp>
#include <spool/nn/linear.hpp>
#include <spool/nn/module.hpp>
#include <spool/nn/parametrize.hpp>
#include <spool/nn/recurrent.hpp>
#include <spool/nn/resampling.hpp>
#include <spool/nn/sequential.hpp>
#include <spool/nn/state.hpp>
#include <spool/nn/volumes.hpp>
#include <spool/optim/clipping.hpp>
#include <spool/optim/combined.hpp>
#include <spool/optim/lbfgs.hpp>
#include <spool/optim/matrix_rules.hpp>
#include <spool/optim/optimizers.hpp>
#include <spool/optim/schedule.hpp>
#include <spool/solvers/odeint.hpp>
#include <spool/solvers/roots.hpp>
#include <spool/tensor/allclose.hpp>
#include <spool/tensor/borrow.hpp>
#include <spool/tensor/build_info.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/device.hpp>
#include <spool/tensor/io/files.hpp>
#include <spool/tensor/io/images.hpp>
#include <spool/tensor/io/tables.hpp>
#include <spool/tensor/memory.hpp>
#include <spool/tensor/random.hpp>
#include <spool/tensor/threads.hpp>

// Reports and tensors are made to be printed.
#include <iostream>
