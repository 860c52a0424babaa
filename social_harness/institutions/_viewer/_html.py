"""Builds a web page as a tree of elements. It is serialised once, so no text in it can become markup."""

from xml.etree.ElementTree import Element, tostring

Child = Element | str | None
"""What an element can hold: another element, text, or None for a part that is left out."""


def element(tag: str, *children: Child, **attributes: str) -> Element:
    """An element with these children, in order. Write `class_` for `class`, `aria_label` for `aria-label`."""
    parent = Element(tag, {key.strip("_").replace("_", "-"): value for key, value in attributes.items()})
    for child in children:
        if isinstance(child, Element):
            parent.append(child)
        elif child and len(parent):
            parent[-1].tail = (parent[-1].tail or "") + child
        elif child:
            parent.text = (parent.text or "") + child
    return parent


def document(root: Element) -> str:
    """The text of the page whose `html` element is `root`. Text in `style` or `script` is not escaped."""
    return f"<!doctype html>\n{tostring(root, encoding='unicode', method='html')}\n"
