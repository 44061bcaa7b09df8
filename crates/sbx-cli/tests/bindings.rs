//! The types of the Python and TypeScript libraries are made from the report's schema and the option table.
//!
//! `UPDATE_DOCS=1 cargo test -p sbx-cli --test bindings` rewrites them.

use sbx::options::{self, Flag, OPTIONS};
use serde_json::Value;

const SCHEMA: &str = include_str!("../../../docs/report.schema.json");
const UPDATE: &str = "UPDATE_DOCS=1 cargo test -p sbx-cli --test bindings";

#[derive(Clone, Copy, PartialEq)]
enum Language {
    Python,
    TypeScript,
}
use Language::{Python, TypeScript};

struct Field {
    name: String,
    kind: String,
    is_required: bool,
    about: Option<String>,
}

impl Language {
    fn pick<T>(self, python: T, typescript: T) -> T {
        if self == Python { python } else { typescript }
    }

    fn literals(self, values: impl Iterator<Item = String>) -> String {
        let values: Vec<_> = values.collect();
        let (null, others): (Vec<_>, Vec<_>) = values.iter().cloned().partition(|it| it == "null");
        self.pick(
            format!("Literal[{}]{}", others.join(", "), " | None".repeat(null.len())),
            values.join(" | "),
        )
    }

    fn record(self, name: &str, about: Option<&str>, fields: &[Field]) -> String {
        let comment = |indent: &str, about: Option<&str>| {
            let (open, close) = self.pick((r#"""""#, r#"""""#), ("/** ", " */"));
            about.map_or(String::new(), |it| format!("{indent}{open}{it}{close}\n"))
        };
        let field = |Field { name, kind, is_required, about }: &Field| match self {
            Python => {
                let kind = if *is_required { kind.clone() } else { format!("NotRequired[{kind}]") };
                format!("    {name}: {kind}\n{}", comment("    ", about.as_deref()))
            }
            TypeScript => {
                let (mark, absent) = if *is_required { ("", "") } else { ("?", " | undefined") };
                format!("{}  {name}{mark}: {kind}{absent};\n", comment("  ", about.as_deref()))
            }
        };
        let fields: String = fields.iter().map(field).collect();
        match self {
            Python => format!("\n\nclass {name}(TypedDict):\n{}{fields}", comment("    ", about)),
            TypeScript => {
                format!("\n{}export interface {name} {{\n{fields}}}\n", comment("", about))
            }
        }
    }

    fn header(self, source: &str, imports: &str) -> String {
        let note = format!("Generated from {source}. Do not edit; run\n{UPDATE}");
        let python = format!(
            "\"\"\"{note}\n\"\"\"\n\nfrom __future__ import annotations\n\n{imports}\
             from typing import TYPE_CHECKING, Literal, TypedDict\n\n\
             if TYPE_CHECKING:\n    from typing_extensions import NotRequired\n"
        );
        self.pick(python, format!("// {}\n", note.replace('\n', "\n// ")))
    }
}

/// The type of `node`. The records that it needs are added to `records`, the innermost first.
fn type_of(node: &Value, schema: &Value, language: Language, records: &mut Vec<String>) -> String {
    if let Some(pointer) = node["$ref"].as_str() {
        return type_of(schema.pointer(&pointer[1..]).unwrap(), schema, language, records);
    } else if let Some(values) = node["enum"].as_array() {
        return language.literals(values.iter().map(Value::to_string));
    } else if let Some(value) = node.get("const") {
        return language.literals([value.to_string()].into_iter());
    }
    let kinds = node["type"].as_array().map_or(std::slice::from_ref(&node["type"]), Vec::as_slice);
    let name_of = |kind: &Value| match kind.as_str().unwrap() {
        "string" => language.pick("str", "string").into(),
        "integer" => language.pick("int", "number").into(),
        "boolean" => language.pick("bool", "boolean").into(),
        "null" => language.pick("None", "null").into(),
        "array" => {
            let item = type_of(&node["items"], schema, language, records);
            language.pick(format!("list[{item}]"), format!("{item}[]"))
        }
        "object" => {
            let name = if node == schema { "Report" } else { node["title"].as_str().unwrap() };
            let field = |(name, field): (&String, &Value)| Field {
                name: name.clone(),
                kind: type_of(field, schema, language, records),
                is_required: node["required"].as_array().unwrap().contains(&name[..].into()),
                about: field["description"].as_str().map(Into::into),
            };
            let fields: Vec<_> =
                node["properties"].as_object().unwrap().iter().map(field).collect();
            let record = language.record(name, node["description"].as_str(), &fields);
            records.extend((!records.contains(&record)).then_some(record));
            name.to_owned()
        }
        other => panic!("the schema has the type {other}"),
    };
    kinds.iter().map(name_of).collect::<Vec<_>>().join(" | ")
}

fn report(language: Language) -> String {
    let (schema, mut records) = (serde_json::from_str(SCHEMA).unwrap(), Vec::new());
    type_of(&schema, &schema, language, &mut records);
    language.header("docs/report.schema.json", "") + &records.concat()
}

/// An option as a field, and how its value becomes flags.
fn option<S>(flag: &Flag, value: &options::Value<S>, language: Language) -> (Field, &'static str) {
    use options::Value::{Assignments, Paths, Ports, Scalar, Switch};
    let list = |python: &str, typescript: &str| {
        let list = language.pick(format!("Sequence[{python}]"), format!("readonly {typescript}[]"));
        ("list", format!("{} | {list}", language.pick(python, typescript)))
    };
    let (shape, kind) = match value {
        Switch(_) => ("switch", language.pick("bool", "boolean").into()),
        Scalar(..) if flag.choices.is_empty() => {
            ("scalar", language.pick("str | float", "string | number").into())
        }
        Scalar(..) => {
            ("scalar", language.literals(flag.choices.iter().map(|it| format!("{:?}", it.0))))
        }
        Assignments(_) => {
            let kind = language
                .pick("Mapping[str, str | None]", "Readonly<Record<string, string | null>>");
            ("variables", kind.into())
        }
        Paths(_) => list("str | PathLike[str]", "string"),
        Ports(_) => list("int", "number"),
        _ => list("str", "string"),
    };
    let words: Vec<_> = flag.name[2..].split('-').collect();
    let capitalised = words[1..].iter().map(|it| it[..1].to_uppercase() + &it[1..]);
    let name =
        language.pick(words.join("_"), words[0].to_owned() + &capitalised.collect::<String>());
    (Field { name, kind, is_required: false, about: Some(format!("{}.", flag.help)) }, shape)
}

fn flags(language: Language) -> String {
    let all = OPTIONS.iter().filter_map(|it| Some(option(it.flag.as_ref()?, &it.value, language)));
    let (fields, shapes): (Vec<_>, Vec<_>) = all.unzip();
    let row = |(Field { name, .. }, shape): (&Field, &str)| {
        language.pick(format!("    {name:?}: {shape:?},\n"), format!("  {name}: {shape:?},\n"))
    };
    let rows: String = fields.iter().zip(shapes).map(row).collect();
    let imports = "from collections.abc import Mapping, Sequence\nfrom os import PathLike\n";
    language.header("the option table of sbx-policy", imports)
        + &language.record("Flags", Some("The flags that have a profile key."), &fields)
        + &language.pick(
            format!("\n\nSHAPES = {{\n{rows}}}\n"),
            format!("\nexport const SHAPES = {{\n{rows}}} as const;\n"),
        )
}

macro_rules! keep_in_step {
    ($file:literal, $text:expr) => {
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/../", $file), $text).unwrap();
        } else {
            assert!(
                include_str!(concat!("../../", $file)) == $text,
                "{} is out of date; run `{UPDATE}`",
                $file
            );
        }
    };
}

#[test]
fn the_types_of_the_report_are_current() {
    keep_in_step!("sbx-python/src/sbx_sandbox/report.py", report(Python));
    keep_in_step!("sbx-node/src/report.ts", report(TypeScript));
}

#[test]
fn the_types_of_the_options_are_current() {
    keep_in_step!("sbx-python/src/sbx_sandbox/_flags.py", flags(Python));
    keep_in_step!("sbx-node/src/flags.ts", flags(TypeScript));
}
