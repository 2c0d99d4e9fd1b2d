from dataclasses import replace
from functools import partial

import faiss
import numpy as np
import pytest

from gaitway_models.embedding.template import PartEmbeddings, Template
from gaitway_models.matching import Scorer
from gaitway_models.occlusion.kinds import Occlusion
from gaitway_server.store import IndexConfig, Store, StoreError, StoreLocation
from gaitway_server.store.index import hamming
from gaitway_server.store.index.blocks import NO_EXPIRY, create_entry_dtype
from gaitway_server.store.index.encoder import CODE_BYTES, SketchEncoder
from gaitway_server.store.index.sketch_table import SketchTable
from testing.tiny_bundle import CHANNEL_COUNT, PART_COUNT


@pytest.fixture(params=["cpu", "shards on the cpu", "cuda"])
def create_searcher(request):
    if request.param == "shards on the cpu":
        return partial(hamming.ShardedHammingSearcher, faiss.IndexBinaryFlat, shard_size=50)
    if request.param == "cuda" and not faiss.get_num_gpus():
        pytest.skip("needs a GPU and gaitway[gpu]")
    factory = hamming.create_searcher_factory(request.param)
    return partial(factory, shard_size=50) if request.param == "cuda" else factory


def create_random_template(bundle, rng):
    """Return a template with random part norms and visibilities."""
    norms, visibility = (
        rng.uniform(0.5, 2, (PART_COUNT, 1)),
        rng.choice([1, 1, 1, 0.5, 0], PART_COUNT),
    )
    gait = PartEmbeddings.from_network_output(
        norms * (1 + rng.normal(size=(PART_COUNT, CHANNEL_COUNT))), np.r_[1, visibility[1:]]
    )
    return Template(bundle.id, gait, None, Occlusion(), 30)


def test_find_candidates_follows_added_replaced_and_emptied_blocks(create_searcher, bundle):
    config = IndexConfig(shortlist_subjects=2, estimated_templates=4)
    rng, encoder, blocks = np.random.default_rng(0), SketchEncoder(bundle), {}
    table = SketchTable(encoder, create_searcher(), config, expected_size=0)
    for step in range(40):
        size, number = (rng.choice([0, 3, 40]), 1 + int(rng.integers(8))) if step else (40, 0)
        blocks[number] = {100 * step + n: create_random_template(bundle, rng) for n in range(size)}
        entries = [
            (key, key, NO_EXPIRY, encoder.encode_template(template))
            for key, template in blocks[number].items()
        ]
        table.replace_blocks(
            [(number, np.array(entries, create_entry_dtype(encoder.sketch_bytes)))]
        )

        indexed = [item for block in blocks.values() for item in block.items()]
        for subject, template in indexed[::11]:
            assert table.find_candidates(template, 1, now=0)[0] == subject
        assert sorted(table.find_candidates(indexed[0][1], 999, now=0)) == sorted(dict(indexed))


@pytest.mark.parametrize("count", [1, 700, 3000, 19_999])
def test_find_nearest_in_chunks_returns_about_the_requested_count(count):
    codes = np.random.default_rng(0).integers(256, size=(20_000, CODE_BYTES), dtype=np.uint8)
    distances = np.bitwise_count(codes ^ codes[-1]).sum(axis=1)
    row_indices = hamming.HammingSearcher(chunk_size=3000).find_nearest(codes, codes[-1], count)
    assert (
        row_indices.tolist() == np.flatnonzero(distances <= distances[row_indices].max()).tolist()
    )
    assert 0.85 * count <= len(row_indices) <= 1.3 * count


@pytest.mark.parametrize("distance", ["euclidean", "cosine"])
def test_estimate_scores_under_occlusion_approximates_the_exact_score(bundle, distance):
    gait = bundle.manifest.gait.model_copy(update={"distance": distance})
    bundle = replace(bundle, manifest=bundle.manifest.model_copy(update={"gait": gait}))
    rng, encoder = np.random.default_rng(0), SketchEncoder(bundle)
    templates = [create_random_template(bundle, rng) for _ in range(200)]
    parts = np.stack([encoder.encode_template(template)[CODE_BYTES:] for template in templates])
    exact = Scorer(bundle).compare_all(templates[:20], templates).gait
    estimates = [encoder.estimate_scores(probe, parts, np.arange(200)) for probe in parts[:20]]
    assert np.std(estimates - exact) < 0.2 * exact.std()


@pytest.mark.skipif(faiss.get_num_gpus() > 0, reason="needs a machine without a GPU")
def test_open_with_cuda_without_a_gpu_fails(tmp_path, bundle):
    with pytest.raises(StoreError, match="FAISS cannot use a GPU"):
        Store.open(StoreLocation(tmp_path), bundle.directory, "cuda")
    assert list(tmp_path.iterdir()) == []
