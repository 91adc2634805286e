"""Version 3 messages as pysnmp sees them here: with the varbinds left as bytes.

pyasn1 takes a hundred times as long over a varbind as the codec does, and drops a whole reply for one
counter that looks negative. Security needs only the bytes.
"""

from typing import Any

from pyasn1.type import namedtype, univ
from pysnmp.proto import rfc1905
from pysnmp.proto.mpmod import rfc3412

from rulesift_agent.sources.snmp import codec
from rulesift_agent.sources.snmp.codec import Reply, Request

_REQUESTS = {
    codec.GET: rfc1905.GetRequestPDU,
    codec.GET_NEXT: rfc1905.GetNextRequestPDU,
    codec.GET_BULK: rfc1905.GetBulkRequestPDU,
}


def _fields(**types: Any) -> Any:
    return namedtype.NamedTypes(*(namedtype.NamedType(name, kind) for name, kind in types.items()))


_RESPONSE = univ.Sequence(
    tagSet=rfc1905.ResponsePDU.tagSet,
    componentType=_fields(id=univ.Integer(), error=univ.Integer(), index=univ.Integer(), varbinds=univ.Any()),
)
_SCOPED_PDU = univ.Sequence(
    componentType=_fields(
        contextEngineId=univ.OctetString(),
        contextName=univ.OctetString(),
        data=univ.Choice(componentType=_fields(response=_RESPONSE, report=rfc1905.ReportPDU())),
    )
)
_MESSAGE = univ.Sequence(
    componentType=_fields(
        msgVersion=univ.Integer(),
        msgGlobalData=rfc3412.HeaderData(),
        msgSecurityParameters=univ.OctetString(),
        msgData=univ.Choice(componentType=_fields(plaintext=_SCOPED_PDU, encryptedPDU=univ.OctetString())),
    )
)


class MessageModel(rfc3412.SnmpV3MessageProcessingModel):  # type: ignore[misc]
    SNMP_MSG_SPEC = _MESSAGE.clone


def request_pdu(request: Request) -> Any:
    pdu = _REQUESTS[request.kind]()
    pdu[0], pdu[1], pdu[2] = request.id, 0, request.repetitions
    varbinds = univ.Any(codec.encode_varbinds(request.oids))
    return pdu.setComponentByPosition(
        3, varbinds, verifyConstraints=False, matchTags=False, matchConstraints=False
    )


def reply_of(pdu: Any) -> Reply:
    return Reply(int(pdu[0]), int(pdu[1]), int(pdu[2]), codec.decode_varbinds(bytes(pdu[3])))
