"""Usage: sparse_files.py FOLDER. Has SciPy write one matrix in each of its formats."""

import sys
from pathlib import Path

import numpy as np
from scipy import io, sparse

folder = Path(sys.argv[1])
matrix = sparse.coo_array(np.array([[1.5, 0, 0, -2], [0, 0, 0, 0], [0, 3, 4, 0], [5, 0, 0, 0.25]]))
for kind in ("csr", "csc", "coo", "dia"):
    sparse.save_npz(folder / f"{kind}.npz", matrix.asformat(kind))
sparse.save_npz(folder / "bsr.npz", matrix.tobsr((2, 2)).astype(np.float32), compressed=False)
io.mmwrite(folder / "general.mtx", matrix)
io.mmwrite(folder / "symmetric.mtx", matrix + matrix.T, symmetry="symmetric")
io.mmwrite(folder / "skew.mtx", (matrix - matrix.T).toarray(), symmetry="skew-symmetric")
