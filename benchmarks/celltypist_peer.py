"""CellTypist on one split, in an environment of its own: celltypist_peer.py REFERENCE QUERY RESULT."""

import json
import sys
import time
from pathlib import Path

import anndata
import celltypist

if __name__ == "__main__":
    reference, query = map(anndata.read_h5ad, sys.argv[1:3])
    start = time.perf_counter()
    model = celltypist.train(reference, "label", check_expression=False, n_jobs=-1)
    trained = time.perf_counter()
    labels = celltypist.annotate(query, model).predicted_labels["predicted_labels"]
    result = {"train": trained - start, "predict": time.perf_counter() - trained, "labels": list(labels)}
    Path(sys.argv[3]).write_text(json.dumps(result))
