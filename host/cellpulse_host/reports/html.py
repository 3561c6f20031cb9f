"""Pages that need nothing but themselves, and in which every value stays text."""

import base64
import io
from pathlib import Path

import jinja2
from matplotlib.figure import Figure


def render_page(template: Path, **values: object) -> str:
    """The template may extend base.html."""
    loader = jinja2.FileSystemLoader([template.parent, Path(__file__).parent])
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    return pages.get_template(template.name).render(values)


def image(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()
