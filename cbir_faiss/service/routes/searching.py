"""Routes that search."""

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from cbir_faiss.index import Index
from cbir_faiss.matching.search import find_matches
from cbir_faiss.service.answers import Answer, Answers, Outcome, Search
from cbir_faiss.service.bodies import read_json, read_query
from cbir_faiss.service.encoding import to_json
from cbir_faiss.service.lanes import Lanes
from cbir_faiss.service.messages import (
    BatchRequest,
    BatchResponse,
    FailedQuery,
    MatchRequest,
    MatchResponse,
    SearchRequest,
    SearchResponse,
)
from cbir_faiss.service.refusals import status_and_detail
from cbir_faiss.service.routes.declarations import RAW_IMAGE, Schema, form_with, json_of, request_body

JSON = "application/json"


def add_routes(routes: APIRouter, index: Index, lanes: Lanes) -> None:
    """Add /search, /search/batch and /match."""
    answers = Answers(index, lanes)

    @routes.post("/search", response_model=SearchResponse, openapi_extra=_takes_image(SearchRequest))
    async def search(request: Request) -> Response:
        """Find the images that look like an uploaded image, a stored image, a palette or some words."""
        return _respond(await answers.one(request, Search(*await read_query(request, SearchRequest))))

    @routes.post("/search/batch", response_model=BatchResponse, openapi_extra=request_body(json_of(BatchRequest)))
    async def search_batch(request: Request) -> Response:
        """Run several searches. One that fails has its `status` and `detail` in place of hits."""
        queries = read_json(BatchRequest, await request.body()).queries
        outcomes = await answers.many(request, [Search(query) for query in queries])
        return Response(b'{"results":[%s]}' % b",".join(map(_result, outcomes)), media_type=JSON)

    @routes.post("/match", response_model=MatchResponse, openapi_extra=_takes_image(MatchRequest))
    async def match(request: Request) -> Response:
        """Find the stored images that show the same picture as an uploaded or stored one, however it was edited."""
        query, upload, _ = await read_query(request, MatchRequest)
        return _respond(await lanes.matches.run_for(request, _match, index, query, upload))


def _match(index: Index, query: MatchRequest, upload: bytes | None) -> Answer:
    with index.snapshot() as snapshot:
        return Answer(to_json(find_matches(snapshot, query, query.image_bytes(upload)).as_dict()), snapshot.commit)


def _takes_image(model: type[BaseModel]) -> Schema:
    options = "The other options, as JSON. Each may also be given by its own name."
    in_url: Schema = {
        "name": "query",
        "in": "query",
        "description": f"For a body that is the image itself. {options}",
        "schema": {"type": "string"},
    }
    return request_body(json_of(model) | form_with("query", options) | RAW_IMAGE) | {"parameters": [in_url]}


def _respond(answer: Answer) -> Response:
    return Response(answer.json, headers={"X-Index-Commit": answer.commit}, media_type=JSON)


def _result(outcome: Outcome) -> bytes:
    if isinstance(outcome, Answer):
        return outcome.json
    status, detail = status_and_detail(outcome)
    return to_json(FailedQuery(status=status, detail=detail).model_dump())
