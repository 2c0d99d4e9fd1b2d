"""`gaitway subjects`."""

from gaitway import Subject
from gaitway.cli import options, output
from gaitway.cli.session import Session, create_app, register_command
from gaitway.defaults import DEFAULT_GALLERY

app = create_app("List, show and erase subjects.")

_COLUMNS: output.Columns[Subject] = {
    "Subject": lambda subject: subject.subject_id,
    "Templates": lambda subject: subject.template_count,
    "Enrolled": lambda subject: subject.create_time,
    "Pseudonym": lambda subject: subject.pseudonym,
}


@register_command(app, "list")
def list_subjects(
    session: Session, gallery: options.Gallery = DEFAULT_GALLERY, limit: options.Limit = None
) -> None:
    """List a gallery's subjects."""
    subjects = session.client.list_subjects(gallery=gallery)
    output.print_list(subjects, _COLUMNS, limit, session.as_json)


@register_command(app, "show")
def show_subject(
    session: Session, subject: options.Subject, gallery: options.Gallery = DEFAULT_GALLERY
) -> None:
    """Describe a subject."""
    subject_info = session.client.get_subject(subject, gallery=gallery)
    output.print_item(subject_info, _COLUMNS, session.as_json)


@register_command(app, "delete")
def delete_subject(
    session: Session,
    subject: options.Subject,
    gallery: options.Gallery = DEFAULT_GALLERY,
    yes: options.Yes = False,
) -> None:
    """Erase a subject and all their templates. This cannot be undone."""
    options.confirm_erasure(f"Erase {subject} and all their templates from {gallery}?", yes)
    session.client.delete_subject(subject, gallery=gallery)
    output.print_status(f"Erased {subject} from {gallery}.", {"deleted": subject}, session.as_json)
