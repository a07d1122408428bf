"""AWS Bedrock model invocation logs."""

from driftline.core.text.json_values import JsonObject, as_str, decode_embedded_json
from driftline.importers.logs.formats.base import ParseResult, SkippedRow, parse_call
from driftline.importers.logs.formats.fields import decode_mapping, filter_user_metadata
from driftline.providers.dialects.observation import EMBEDDING, PROVIDER_ERROR

FORMAT = "Bedrock"


def parse_row(row: JsonObject) -> ParseResult | None:
    if row.get("schemaType") != "ModelInvocationLog":
        return None
    input_fields, output_fields = decode_mapping(row.get("input")), decode_mapping(row.get("output"))
    request, reply = (
        decode_embedded_json(input_fields.get("inputBodyJson")),
        decode_embedded_json(output_fields.get("outputBodyJson")),
    )
    # An ARN holds the account number before the model's name.
    model = as_str(row.get("modelId")).rpartition("/")[2]
    if row.get("errorCode"):
        return [SkippedRow(FORMAT, PROVIDER_ERROR)]
    if "embed" in model:
        return [SkippedRow(FORMAT, EMBEDDING)]
    if (not request and input_fields.get("inputBodyS3Path")) or (not reply and output_fields.get("outputBodyS3Path")):
        return [SkippedRow(FORMAT, "body stored apart in S3")]
    usage = {"input": input_fields.get("inputTokenCount"), "output": output_fields.get("outputTokenCount")}
    metadata = filter_user_metadata(row.get("requestMetadata")) | {"request_id": row.get("requestId")}
    return [parse_call(FORMAT, request, reply, model=model, time=row.get("timestamp"), usage=usage, metadata=metadata)]
