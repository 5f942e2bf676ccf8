"""Prints the OpenAPI schemas of JobSet and of Kubeflow's jobs, by kind: gang_schemas.py FOLDER

No registry has their CustomResourceDefinitions. But Kubeflow's two SDKs, installed in FOLDER, are generated from the same
API types, so the schemas are read back from their models.
"""

import ast
import json
import re
import sys
from pathlib import Path

Fields = dict[str, str]
Schema = dict[str, object]

SCALARS = {"StrictInt": "integer", "int": "integer", "StrictStr": "string", "str": "string", "StrictBool": "boolean", "bool": "boolean"}
KUBEFLOW_KINDS = ["PyTorchJob", "TFJob", "XGBoostJob", "PaddleJob", "JAXJob", "MPIJob"]


def fields_of(model: ast.ClassDef) -> Fields:
    """The type of each field, by its name in JSON. One SDK has pydantic models, and the other has two tables."""
    fields, tables = {}, {}
    for statement in model.body:
        match statement:
            case ast.AnnAssign(target=ast.Name(id=name), annotation=annotation, value=value) if not name.startswith("_"):
                alias = re.search(r"alias='(\w+)'", ast.unparse(value) if value else "")
                fields[alias[1] if alias else name] = ast.unparse(annotation)
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Dict() as table):
                tables[name] = ast.literal_eval(table)
    return fields | {key: tables["openapi_types"][name] for name, key in tables.get("attribute_map", {}).items()}


def schema_of(type_name: str, models: dict[str, Fields]) -> Schema:
    if inner := re.fullmatch(r"Optional\[(.*)\]", type_name):
        return schema_of(inner[1], models)
    if inner := re.fullmatch(r"[Ll]ist\[(.*)\]", type_name):
        return {"type": "array", "items": schema_of(inner[1], models)}
    if inner := re.fullmatch(r"[Dd]ict[\[(]str, (.*)[\])]", type_name):
        return {"type": "object", "additionalProperties": schema_of(inner[1], models)}
    if type_name in SCALARS:
        return {"type": SCALARS[type_name]}
    if type_name in models:
        return {"type": "object", "properties": {key: schema_of(field, models) for key, field in models[type_name].items()}}
    # Kubernetes' own types, such as a pod's template, are left open.
    return {"x-kubernetes-preserve-unknown-fields": True}


def main() -> None:
    patterns = ["jobset_*.py", "io_k8s_api_batch_v1_job_*spec.py", "kubeflow_org_*.py"]
    files = [file for pattern in patterns for file in Path(sys.argv[1]).glob(f"**/models/{pattern}")]
    statements = [statement for file in files for statement in ast.parse(file.read_text()).body]
    models = {model.name: fields_of(model) for model in statements if isinstance(model, ast.ClassDef)}
    roots = {"JobSet": "JobsetV1alpha2JobSet"} | {kind: f"KubeflowOrgV1{kind}" for kind in KUBEFLOW_KINDS}
    for root in roots.values():
        # The API server has its own schema for this.
        del models[root]["metadata"]
    json.dump({kind: schema_of(root, models) for kind, root in roots.items()}, sys.stdout)


main()
