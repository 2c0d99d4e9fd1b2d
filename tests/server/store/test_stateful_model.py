"""A stateful property test of two replicas against a list model."""

from dataclasses import dataclass
from datetime import datetime

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from gaitway_server.store import EnrollmentDeletedError, IndexConfig, InvalidValueError, Store
from gaitway_server.store.maintenance.backup import write_backup
from gaitway_server.store.maintenance.restore import restore_backup
from gaitway_server.store.maintenance.upgrade import upgrade_bundle
from gaitway_server.store.names import MAX_CONSENT_LENGTH, MAX_METADATA_LENGTH
from testing.stores import (
    create_probe,
    enroll_pattern,
    find_errors,
    get_embed_function,
    list_all_items,
)

INDEX_CONFIG = IndexConfig(max_exact_templates=3, block_size=3)

replicas = st.sampled_from([0, 1])
choices = st.integers(0, 1000)
# NFC expands these characters, so a text that starts with one can outgrow its accepted length.
expanding = st.sampled_from("\u095b\u0344\U0001d160")
texts = st.text(max_size=8) | expanding
consent_references = texts | expanding.map(lambda first: first.ljust(MAX_CONSENT_LENGTH, "x"))
metadata_values = texts | expanding.map(lambda first: first.ljust(MAX_METADATA_LENGTH - 1, "x"))
has_templates = precondition(lambda machine: machine.templates)


@dataclass(frozen=True)
class ModelTemplate:
    gallery: str
    seed: int
    take: int
    expires_at: datetime | None
    template_id: str


def list_all_templates(store):
    names = [gallery.name for gallery in list_all_items(store.galleries.list)]
    return {name: list_all_items(store.templates.list, name, page_size=100) for name in names}


class StoreMachine(RuleBasedStateMachine):
    def __init__(self, new_location, bundles, clock):
        super().__init__()
        self.new_location, location = new_location, new_location()
        self.location, self.bundles, self.clock = location, bundles, clock
        self.stores = [
            Store.open(location, bundles[0].directory, index_config=INDEX_CONFIG) for _ in range(2)
        ]
        self.templates, self.history, self.galleries, self.backups = [], [], set(), []
        self.has_restored_unicode = False

    def teardown(self):
        for store in self.stores:
            store.close()

    @rule(
        replica=replicas,
        gallery=st.sampled_from(["a", "b"]),
        seeds=st.lists(st.integers(0, 4), min_size=1, max_size=4),
        hours=st.sampled_from([None, None, 1, 2]),
    )
    def enroll_templates(self, replica, gallery, seeds, hours):
        for seed in seeds:
            take, expiry = len(self.history), hours and self.clock.add_hours(hours)
            template_id = self._send_enrollment(
                replica, gallery, seed, take, expiry
            ).template.template_id
            self.history.append(ModelTemplate(gallery, seed, take, expiry, template_id))
            self.templates.append(self.history[-1])
        self.galleries.add(gallery)

    @precondition(lambda machine: machine.history)
    @rule(replica=replicas, choice=choices)
    def replay_request(self, replica, choice):
        template = self.history[choice % len(self.history)]
        request = replica, template.gallery, template.seed, template.take, template.expires_at
        if template in self.templates:
            assert self._send_enrollment(*request).template.template_id == template.template_id
        else:
            with pytest.raises(EnrollmentDeletedError):
                self._send_enrollment(*request)

    @has_templates
    @rule(
        replica=replicas, choice=choices, kind=st.sampled_from(["template", "subject", "gallery"])
    )
    def delete_item(self, replica, choice, kind):
        store, template = self.stores[replica], self.templates[choice % len(self.templates)]
        deleted = [other for other in self.templates if other.gallery == template.gallery]
        if kind == "template":
            store.templates.delete(template.gallery, template.template_id)
            deleted = [template]
        elif kind == "subject":
            store.subjects.delete(template.gallery, str(template.seed))
            deleted = [other for other in deleted if other.seed == template.seed]
        else:
            store.galleries.delete(template.gallery)
            self.galleries.remove(template.gallery)
        self.templates = [other for other in self.templates if other not in deleted]

    @has_templates
    @rule()
    def advance_clock(self):
        self.clock.advance_hours(1)
        self.templates = [
            item
            for item in self.templates
            if not item.expires_at or item.expires_at > self.clock.now
        ]

    @rule(replica=replicas)
    def sweep_and_count(self, replica):
        self.stores[replica].erase_expired()
        for gallery in list_all_items(self.stores[replica].galleries.list):
            seeds = [
                template.seed for template in self.templates if template.gallery == gallery.name
            ]
            assert gallery.subject_count == len(set(seeds))
            assert gallery.template_count == len(seeds)

    @rule(replica=replicas)
    def restart_replica(self, replica):
        self.stores[replica].close()
        self.stores[replica] = Store.open(self.location, index_config=INDEX_CONFIG)

    @has_templates
    @rule()
    def restore_and_write_backup(self):
        if self.backups:
            restore_backup(
                self.location, self.backups[-1], get_embed_function, index_config=INDEX_CONFIG
            )
        self.backups.append(self.location.data_dir / f"backup{len(self.backups)}")
        write_backup(self.stores[0].database, self.backups[-1])

    @precondition(lambda machine: machine.templates and not machine.has_restored_unicode)
    @rule(gallery=texts, subject_id=texts, consent=consent_references, value=metadata_values)
    def restore_unicode_into_an_empty_store(self, gallery, subject_id, consent, value):
        self.has_restored_unicode = True  # Once in a history, since it creates a store.
        source, gallery = self.stores[0], f"unicode {gallery}"
        attributes = {"consent_reference": consent, "metadata": {"k": value}}
        try:
            enroll_pattern(source, subject_id, 0, 0, gallery, **attributes)
        except InvalidValueError:  # The name is empty, or holds a control character.
            enroll_pattern(source, "name", 0, 0, gallery := "unicode", **attributes)
        target = self.new_location()
        write_backup(source.database, backup := target.data_dir / "backup")
        restore_backup(target, backup, get_embed_function)
        with Store.open(target) as restored:
            assert list_all_templates(restored) == list_all_templates(source)
            assert find_errors(restored) == []
        source.galleries.delete(gallery)

    @has_templates
    @rule()
    def switch_bundle(self):
        self.bundles = self.bundles[::-1]
        upgrade_bundle(self.stores[0], self.bundles[0], get_embed_function(self.bundles[0]))

    @invariant()
    def check_listings_and_searches(self):
        store = self.stores[len(self.history) % 2]
        assert {gallery.name for gallery in list_all_items(store.galleries.list)} == self.galleries
        for gallery in sorted(self.galleries):
            templates = [template for template in self.templates if template.gallery == gallery]
            listed = list_all_items(store.templates.list, gallery, None, page_size=5)
            assert [template.template_id for template in listed] == [
                item.template_id for item in templates
            ]
            seed = templates[-1].seed if templates else 0
            candidates = store.search_gallery(gallery, create_probe(store, seed), 5).candidates
            assert sorted(candidate.subject_id for candidate in candidates) == sorted(
                {str(item.seed) for item in templates}
            )
            assert {candidate.template_id for candidate in candidates} <= {
                template.template_id for template in templates
            }
            assert not templates or candidates[0].subject_id == str(seed)

    def _send_enrollment(self, replica, gallery, seed, take, expiry):
        attributes = {"expires_at": expiry, "request_id": str(take)}
        return enroll_pattern(self.stores[replica], str(seed), seed, take, gallery, **attributes)


def test_store_under_random_operations_agrees_with_the_list_model(
    new_location, bundle, next_bundle, clock, caplog
):
    run_state_machine_as_test(
        lambda: StoreMachine(new_location, [bundle, next_bundle], clock),
        settings=settings(
            max_examples=8,
            stateful_step_count=30,
            derandomize=True,
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
    assert "Rebuilding" not in caplog.text
