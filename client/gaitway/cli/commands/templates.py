"""`gaitway templates`."""

from typing import Annotated

import typer

from gaitway import TemplateInfo
from gaitway.cli import options, output
from gaitway.cli.session import Session, create_app, register_command
from gaitway.defaults import DEFAULT_GALLERY

app = create_app("List, show and erase templates.")

TemplateId = Annotated[str, typer.Argument(metavar="ID", help="The template's id.")]

_COLUMNS: output.Columns[TemplateInfo] = {
    "Template": lambda template: template.template_id,
    "Subject": lambda template: template.subject_id,
    "Enrolled": lambda template: template.create_time,
    "Expires": lambda template: template.expire_time,
}
_DETAIL_COLUMNS: output.Columns[TemplateInfo] = {
    **_COLUMNS,
    "Consent": lambda template: template.consent_reference,
    "Metadata": lambda template: template.metadata,
    "Frames": lambda template: template.frames,
    "RGB": lambda template: template.has_rgb,
    "Occlusion": lambda template: template.occlusion,
    "Bundle": lambda template: template.bundle_id,
}


@register_command(app, "list")
def list_templates(
    session: Session,
    subject: options.Subject = "",
    gallery: options.Gallery = DEFAULT_GALLERY,
    limit: options.Limit = None,
) -> None:
    """List a subject's templates, or a whole gallery's."""
    templates = session.client.list_templates(subject, gallery=gallery)
    output.print_list(templates, _COLUMNS, limit, session.as_json)


@register_command(app, "show")
def show_template(
    session: Session, template_id: TemplateId, gallery: options.Gallery = DEFAULT_GALLERY
) -> None:
    """Describe a template."""
    template = session.client.get_template(template_id, gallery=gallery)
    output.print_item(template, _DETAIL_COLUMNS, session.as_json)


@register_command(app, "delete")
def delete_template(
    session: Session,
    template_id: TemplateId,
    gallery: options.Gallery = DEFAULT_GALLERY,
    yes: options.Yes = False,
) -> None:
    """Erase a template. Erasing a subject's last template also erases the subject."""
    options.confirm_erasure(f"Erase the template {template_id} from {gallery}?", yes)
    session.client.delete_template(template_id, gallery=gallery)
    output.print_status(f"Erased {template_id}.", {"deleted": template_id}, session.as_json)
