"""Get, list and delete operations for galleries, subjects and templates.

Listings are oldest first. Deletions also apply to expired and corrupt rows.
"""

from contextlib import suppress
from functools import partial

from sqlalchemy import select

from gaitway_server.store.db import queries
from gaitway_server.store.db.pagination import DEFAULT_PAGE_SIZE, fetch_page
from gaitway_server.store.db.queries import SubjectName
from gaitway_server.store.db.schema import TombstoneKind, galleries, subjects, templates
from gaitway_server.store.db.transaction import EncryptedDatabase
from gaitway_server.store.errors import StoreCorruptError
from gaitway_server.store.galleries import erasure
from gaitway_server.store.index.base import CandidateIndex
from gaitway_server.store.records import GalleryRecord, Page, SubjectRecord, TemplateRecord


class Galleries:
    def __init__(self, database: EncryptedDatabase, index: CandidateIndex) -> None:
        self._database = database
        self._index = index

    def get(self, name: str) -> GalleryRecord:
        with self._database.begin_read() as transaction:
            return queries.read_gallery_record(
                transaction.cipher, queries.find_gallery(transaction, name)
            )

    def list(self, page_size: int = DEFAULT_PAGE_SIZE, page_token: str = "") -> Page[GalleryRecord]:
        with self._database.begin_read() as transaction:
            convert_row = partial(queries.read_gallery_record, transaction.cipher)
            return fetch_page(
                transaction, select(galleries), galleries.c.key, convert_row, page_size, page_token
            )

    def delete(self, name: str) -> None:
        with self._database.begin_erase() as transaction:
            row = queries.find_gallery(transaction, name)
            erasure.erase_item(transaction, self._index, TombstoneKind.GALLERY, row["digest"])


class Subjects:
    def __init__(self, database: EncryptedDatabase, index: CandidateIndex) -> None:
        self._database = database
        self._index = index

    def get(self, gallery: str, subject_id: str) -> SubjectRecord:
        with self._database.begin_read() as transaction:
            row = queries.find_subject(transaction, SubjectName.parse(gallery, subject_id))
            return queries.read_subject_record(transaction.cipher, gallery, row)

    def list(
        self, gallery: str, page_size: int = DEFAULT_PAGE_SIZE, page_token: str = ""
    ) -> Page[SubjectRecord]:
        with self._database.begin_read() as transaction:
            gallery_key = queries.find_gallery(transaction, gallery)["key"]
            query = queries.select_unexpired_subjects(transaction).where(
                subjects.c.gallery_key == gallery_key
            )
            convert_row = partial(queries.read_subject_record, transaction.cipher, gallery)
            return fetch_page(
                transaction, query, subjects.c.key, convert_row, page_size, page_token
            )

    def delete(self, gallery: str, subject_id: str) -> None:
        name = SubjectName.parse(gallery, subject_id)
        with self._database.begin_erase() as transaction:
            row = queries.find_subject(transaction, name, include_expired=True)
            erasure.erase_item(transaction, self._index, TombstoneKind.SUBJECT, row["digest"])


class Templates:
    def __init__(self, database: EncryptedDatabase, index: CandidateIndex) -> None:
        self._database = database
        self._index = index

    def get(self, gallery: str, template_id: str) -> TemplateRecord:
        with self._database.begin_read() as transaction:
            row = queries.find_template(transaction, gallery, template_id)
            return queries.read_template_record(transaction, gallery, row)

    def list(
        self,
        gallery: str,
        subject_id: str | None = None,
        page_size: int = DEFAULT_PAGE_SIZE,
        page_token: str = "",
    ) -> Page[TemplateRecord]:
        """List the templates of `subject_id`, or of the whole gallery if it is None."""
        with self._database.begin_read() as transaction:
            if subject_id is None:
                condition = (
                    templates.c.gallery_key == queries.find_gallery(transaction, gallery)["key"]
                )
            else:
                subject = queries.find_subject(transaction, SubjectName.parse(gallery, subject_id))
                condition = templates.c.subject_key == subject["key"]
            query = queries.select_unexpired_templates(transaction).where(condition)
            convert_row = partial(queries.read_template_record, transaction, gallery)
            order_column = templates.c.position
            return fetch_page(transaction, query, order_column, convert_row, page_size, page_token)

    def delete(self, gallery: str, template_id: str) -> str | None:
        """Erase a template, and its subject if it has no other.

        Returns the subject id, or None if that is corrupt.
        """
        with self._database.begin_erase() as transaction:
            row = queries.find_template(transaction, gallery, template_id, include_expired=True)
            erasure.erase_item(transaction, self._index, TombstoneKind.TEMPLATE, template_id)
        with suppress(StoreCorruptError):
            return queries.read_template_subject_id(self._database.cipher, row)
        return None
