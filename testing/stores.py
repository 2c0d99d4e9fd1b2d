"""Shared helpers of the store tests."""

import subprocess
from functools import cache
from importlib import import_module

import pytest
from sqlalchemy import text
from typer.testing import CliRunner

from gaitway_models.bundles.bundle import Bundle
from gaitway_models.embedding.embedder import Embedder
from gaitway_models.inference.runtime import Runtime
from gaitway_models.samples.codec import encode_sample
from gaitway_server.store import BundleMismatchError, EnrollmentRequest
from gaitway_server.store.maintenance.verification import verify_database
from testing.tiny_bundle import create_pattern_sample

GALLERY = "staff"

sqlite_only = pytest.mark.parametrize("new_location", ["sqlite"], indirect=True)
postgres_only = pytest.mark.parametrize("new_location", ["postgres"], indirect=True)


@cache
def _load_embedder(directory):
    return Embedder(Bundle.load_directory(directory), Runtime("cpu", threads=1))


def get_embed_function(bundle):
    """Return the function that embeds a sample with `bundle`."""
    return _load_embedder(bundle.directory).embed_sample


def create_probe(store, subject_seed, sequence_seed=99):
    """Return a template of `subject_seed` from the store's active bundle."""
    return get_embed_function(store.get_active_bundle().bundle)(
        create_pattern_sample(subject_seed, sequence_seed)
    )


def create_enrollment(
    store, subject_id, subject_seed, sequence_seed=0, gallery=GALLERY, **attributes
):
    sample = encode_sample(create_pattern_sample(subject_seed, sequence_seed))
    return EnrollmentRequest(
        gallery, subject_id, create_probe(store, subject_seed, sequence_seed), sample, **attributes
    )


def enroll_pattern(store, subject_id, subject_seed, sequence_seed=0, gallery=GALLERY, **attributes):
    """Enroll one pattern sample of `subject_seed` as `subject_id`."""
    try:
        return store.enroll_template(
            create_enrollment(store, subject_id, subject_seed, sequence_seed, gallery, **attributes)
        )
    except (
        BundleMismatchError
    ):  # An upgrade changed the bundle. The server also retries in this case.
        return enroll_pattern(store, subject_id, subject_seed, sequence_seed, gallery, **attributes)


def search_subject_ids(store, subject_seed, top_k=100, gallery=GALLERY):
    """Return the candidates' subject ids for a probe of `subject_seed`, in rank order."""
    return [
        candidate.subject_id
        for candidate in store.search_gallery(
            gallery, create_probe(store, subject_seed), top_k
        ).candidates
    ]


def search_candidates(store, subject_seed, gallery=GALLERY):
    """Return (subject id, template id, score) for each candidate, in rank order."""
    candidates = store.search_gallery(gallery, create_probe(store, subject_seed), 100).candidates
    return [
        (candidate.subject_id, candidate.template_id, candidate.candidate.score)
        for candidate in candidates
    ]


def list_all_items(list_page, *arguments, page_size=3):
    """Call the paginated method `list_page` until the last page, and return all items."""
    items, token = [], ""
    while True:
        page = list_page(*arguments, page_size=page_size, page_token=token)
        items += page.items
        if not (token := page.next_page_token):
            return items


def execute_sql(store, statement, **values):
    """Execute `statement` directly on the database, bypassing the store. Return any rows."""
    with store.database.backend.begin_write() as connection:
        result = connection.execute(text(statement), values)
        return result.all() if result.returns_rows else None


def build_location_options(location):
    database = ["--database", location.database] if location.database else []
    return ["--data-dir", location.data_dir, "--encryption-key-file", location.key_file, *database]


def run_store_command(command, location, *arguments, exit_code=0):
    """Run a store command such as `backup`, assert its exit code, and return its output."""
    app = import_module(f"gaitway_server.commands.{command}").app
    arguments = [str(argument) for argument in (*arguments, *build_location_options(location))]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.output


def flip_bit(store, table, column, condition="1 = 1"):
    """Flip one bit of a ciphertext, in the first row that meets the SQL `condition`."""
    ((value,),) = execute_sql(store, f"SELECT {column} FROM {table} WHERE {condition} LIMIT 1")
    flipped = value[:20] + bytes([value[20] ^ 1]) + value[21:]
    execute_sql(
        store, f"UPDATE {table} SET {column} = :new WHERE {column} = :old", new=flipped, old=value
    )


def find_errors(store):
    """Return the corrupt items that `gaitway check` would list."""
    with store.database.begin_read() as transaction:
        return verify_database(transaction).errors


def list_audit_outcomes(store, operation):
    """Return the outcome and gallery of each audit event of `operation`, oldest first."""
    entries = reversed(list_all_items(store.audit.list, page_size=100))
    return [(entry.outcome, entry.gallery) for entry in entries if entry.operation == operation]


def read_sqlite_files(location):
    """Read the files in a subprocess: closing one here would release SQLite's POSIX locks."""
    command = ["cat", *location.data_dir.glob("gaitway.db*")]
    return subprocess.run(command, capture_output=True, check=True).stdout
