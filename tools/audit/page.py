"""An audit as one HTML file that loads nothing and runs nothing."""

from cil.tools import pages
from cil.tools.audit import sections, verdict
from cil.tools.audit.report import Audit
from cil.tools.audit.wording import GLOSSARY, LIMITS, size

TITLE = "Storage audit of "


def render_page(audit: Audit) -> str:
    return pages.render(
        "cil.tools.audit",
        title=TITLE + audit.full_path,
        audit=audit,
        verdict=verdict,
        overview=sections.overview(audit),
        appendix=sections.appendix(audit),
        limits=LIMITS,
        glossary=GLOSSARY,
        size=size,
    )
