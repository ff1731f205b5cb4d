"""Builds HTML and SVG as trees, so that no text can become markup."""

from xml.etree.ElementTree import Element


def tag(name: str, /, *children: Element | str, **attributes: str | float) -> Element:
    """In an attribute's name, `_` stands for `-`, and is dropped at the end."""
    element = Element(name)
    for key, value in attributes.items():
        text = f"{value:.2f}" if isinstance(value, float) else str(value)
        element.set(key.rstrip("_").replace("_", "-"), text)
    for child in children:
        if not isinstance(child, str):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + child
        else:
            element.text = (element.text or "") + child
    return element


def link_to(kernel: str, *children: Element | str) -> Element:
    return tag("a", *children, href=f"#kernel-{kernel}")
