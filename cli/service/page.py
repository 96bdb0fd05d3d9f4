"""The OpenAPI description as a page that needs no script, and so nothing from another host."""

import json
import shlex
from typing import Any

import jinja2

from .request import EXAMPLE

_TEMPLATE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{{ info.title }} service</title>
<style>
  body { font: 15px/1.5 system-ui, sans-serif; max-width: 70em; margin: 2em auto; padding: 0 1em }
  pre { background: #f3f6f9; padding: .6em; white-space: pre-wrap; overflow-wrap: anywhere }
  table { border-collapse: collapse }
  tr { border-top: 1px solid #e1e6eb }
  td { padding: .2em 1em .2em 0; vertical-align: top }
  td:first-child { font-weight: 600 }
  .need { color: #5b6572; white-space: nowrap }
  @media (max-width: 760px) {
    tr { display: block; padding: .3em 0 }
    td { display: inline; padding-right: .5em }
    .about { display: block }
  }
</style>
{% macro form(schema) %}
  {% if "$ref" in schema %}{% set name = schema["$ref"].split("/")[-1] %}<a href="#{{ name }}">{{ name }}</a>
  {% elif "anyOf" in schema %}{{ choice(schema.anyOf, "or") }}
  {% elif "enum" in schema %}one of {{ schema.enum | join(", ") }}
  {% elif "const" in schema %}{{ schema.const | json }}
  {% elif "prefixItems" in schema %}[{{ choice(schema.prefixItems, ",") }}]
  {% elif "items" in schema %}list of {{ form(schema["items"]) }}
  {% elif schema.additionalProperties is mapping %}object of {{ form(schema.additionalProperties) }}
  {% else %}{{ schema.type }}{% endif %}
{% endmacro %}
{% macro choice(schemas, word) %}
  {% for schema in schemas %}{{ form(schema) }}{{ "" if loop.last else word }}{% endfor %}
{% endmacro %}
{% macro prose(text) %}
  {%- for piece in (text or "").split("`") -%}
    {% if loop.index is even %}<code>{{ piece }}</code>{% else %}{{ piece }}{% endif %}
  {%- endfor -%}
{% endmacro %}
{% macro fields(schema) %}
<p>{{ prose(schema.description) }}</p>
{% for example in schema.examples %}<pre>{{ example | json }}</pre>{% endfor %}
<table>
{% for name, field in schema.properties.items() %}
  <tr><td><code>{{ name }}</code><td>{{ form(field) }}
  <td class="need">{% if name in schema.required %}required
  {% elif field.default is defined and field.default is not mapping %}default {{ field.default | json }}
  {% endif %}
  <td class="about">{{ prose(field.description) }}
{% endfor %}
</table>
{% endmacro %}
<h1>{{ info.title }} {{ info.version }}</h1>
<p>{{ info.summary }} <a href="openapi.json">openapi.json</a> has every bound.</p>
<h2>Try it</h2>
<pre id="request" style="user-select: all">{{ command }}</pre>
{% for path, methods in paths.items() %}{% for method, operation in methods.items() %}
<h2>{{ method | upper }} {{ path }}</h2>
<p>{{ prose(operation.description) }}</p>
{% if operation.requestBody %}
  {{ fields(operation.requestBody.content["application/json"].schema) }}
{% endif %}
<h3>Answers</h3>
<table>
{% for status, answer in operation.responses.items() %}
  <tr><td>{{ status }}<td>{{ form(answer.content["application/json"].schema) }}<td>{{ answer.description }}
{% endfor %}
</table>
{% endfor %}{% endfor %}
{% for name, schema in components.schemas.items() %}
<h3 id="{{ name }}">{{ name }}</h3>{{ fields(schema) }}
{% endfor %}
</html>
"""


def description_page(openapi: dict[str, Any], schedule_url: str, needs_token: bool) -> str:
    """The page begins with a request to `schedule_url` that works as it is. It never holds the token."""
    words = [f"curl {shlex.quote(schedule_url)}", "-H 'Content-Type: application/json'"]
    words += ['-H "Authorization: Bearer $TAGLOOM_TOKEN"'] if needs_token else []
    command = " \\\n  ".join([*words, f"-d {shlex.quote(json.dumps(EXAMPLE))}"])
    environment = jinja2.Environment(autoescape=True)
    environment.filters["json"] = json.dumps
    return environment.from_string(_TEMPLATE).render(openapi, command=command)
