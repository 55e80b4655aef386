"""Stands in for a Coherence gRPC proxy, on the descriptors in Oracle's Python client.

    coherence_recorder.py v1|UNIMPLEMENTED|INTERNAL

A status is what the handshake of protocol 1 fails with, and then only protocol 0 is served.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
from coherence import cache_service_messages_v1_pb2 as cache
from coherence import common_messages_v1_pb2 as common
from coherence import messages_pb2 as v0
from coherence import proxy_service_messages_v1_pb2 as proxy
from coherence import proxy_service_v1_pb2_grpc, services_pb2_grpc
from google.protobuf.any_pb2 import Any
from google.protobuf.json_format import MessageToDict
from google.protobuf.wrappers_pb2 import BytesValue

import control

MAGIC = b"\x15"
CACHE_ID = 77
COMPLAINT = "java.lang.IllegalStateException: the server's own words"
REQUESTS = {
    cache.EnsureCache: ("ensure", cache.EnsureCacheRequest),
    cache.Get: ("get", BytesValue),
    cache.Put: ("put", cache.PutRequest),
    cache.PutIfAbsent: ("put_if_absent", cache.PutRequest),
}

state = control.State()


def text(serialized):
    assert serialized.startswith(MAGIC)
    return serialized[1:].decode("ascii")


def packed(message):
    holder = Any()
    holder.Pack(message)
    return holder


def record(op, request, context):
    """True if the call is to fail with an error message. A fault that names a status aborts."""
    fields, key = MessageToDict(request), None
    if op in ("put", "put_if_absent"):
        # The key stays in base64, so that its bytes are compared.
        key, fields["value"] = request.key, json.loads(text(request.value))
    elif op == "get":
        key = request.value if isinstance(request, BytesValue) else request.key
        fields = {}
    fault = state.record(op, key and json.loads(text(key)), request=fields)
    if fault and fault.isupper():
        context.abort(grpc.StatusCode[fault], COMPLAINT)
    return fault


def put(op, request, ttl):
    key = json.loads(text(request.key))
    before = state.put(key, (request.value, ttl), op == "put_if_absent")
    return BytesValue(value=before[0] if before else b"")


def get(key, optional):
    found = state.entries.get(json.loads(text(key)))
    return optional(present=True, value=found[0]) if found else optional()


class Version1(proxy_service_v1_pb2_grpc.ProxyServiceServicer):
    def subChannel(self, requests, context):
        if sys.argv[1] != "v1":
            context.abort(grpc.StatusCode[sys.argv[1]], "no such service")
        for request in requests:
            for response in self.answer(request, context):
                yield proxy.ProxyResponse(id=request.id, **response)

    def answer(self, request, context):
        if request.HasField("init"):
            if record("init", request.init, context):
                return [{"error": common.ErrorMessage(message=COMPLAINT)}]
            return [{"init": proxy.InitResponse(version="24.09", protocolVersion=1)}]
        outer = cache.NamedCacheRequest()
        assert request.message.Unpack(outer)
        op, kind = REQUESTS[outer.type]
        inner = kind()
        assert outer.message.Unpack(inner)
        assert op == "ensure" or outer.cacheId == CACHE_ID
        complete = {"complete": common.Complete()}
        match record(op, inner, context):
            case "error":
                return [{"error": common.ErrorMessage(message=COMPLAINT)}]
            case "silence":
                return [complete]
        response = cache.NamedCacheResponse(cacheId=CACHE_ID)
        if op == "get":
            response.message.Pack(get(inner.value, common.OptionalValue))
        elif op != "ensure":
            # As in Coherence's source, PutIfAbsent of this protocol does not read its ttl.
            response.message.Pack(put(op, inner, inner.ttl if op == "put" else 0))
        return [{"message": packed(response)}, complete]


class Version0(services_pb2_grpc.NamedCacheServiceServicer):
    def put(self, request, context):
        record("put", request, context)
        return put("put", request, request.ttl)

    def putIfAbsent(self, request, context):
        record("put_if_absent", request, context)
        return put("put_if_absent", request, request.ttl)

    def get(self, request, context):
        record("get", request, context)
        return get(request.key, v0.OptionalValue)

    def events(self, requests, _context):
        for request in requests:
            yield v0.MapListenerResponse(
                subscribed=v0.MapListenerSubscribedResponse(uid=request.uid)
            )


def document_of(entry):
    value, ttl = entry
    # Parsing would round long numbers.
    return text(value).removesuffix("}") + f',"expiry_ms":{ttl}}}'


server = grpc.server(ThreadPoolExecutor(64))
proxy_service_v1_pb2_grpc.add_ProxyServiceServicer_to_server(Version1(), server)
if sys.argv[1] != "v1":
    services_pb2_grpc.add_NamedCacheServiceServicer_to_server(Version0(), server)
port = server.add_insecure_port("127.0.0.1:0")
server.start()
control.serve(state, port, document_of)
