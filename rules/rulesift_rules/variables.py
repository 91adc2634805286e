"""The MIB variables that rulesift knows by name."""

_COUNTER32 = """
ifInOctets ifInUcastPkts ifInNUcastPkts ifInMulticastPkts ifInBroadcastPkts ifInDiscards ifInErrors
ifInUnknownProtos ifOutOctets ifOutUcastPkts ifOutNUcastPkts ifOutMulticastPkts ifOutBroadcastPkts
ifOutDiscards ifOutErrors
ipInReceives ipInHdrErrors ipInAddrErrors ipForwDatagrams ipInUnknownProtos ipInDiscards ipInDelivers
ipOutRequests ipOutDiscards ipOutNoRoutes ipReasmReqds ipReasmOKs ipReasmFails ipFragOKs ipFragFails
ipFragCreates ipRoutingDiscards
icmpInMsgs icmpInErrors icmpInDestUnreachs icmpInTimeExcds icmpInParmProbs icmpInSrcQuenchs icmpInRedirects
icmpInEchos icmpInEchoReps icmpInTimestamps icmpInTimestampReps icmpInAddrMasks icmpInAddrMaskReps
icmpOutMsgs icmpOutErrors icmpOutDestUnreachs icmpOutTimeExcds icmpOutParmProbs icmpOutSrcQuenchs
icmpOutRedirects icmpOutEchos icmpOutEchoReps icmpOutTimestamps icmpOutTimestampReps icmpOutAddrMasks
icmpOutAddrMaskReps
tcpActiveOpens tcpPassiveOpens tcpAttemptFails tcpEstabResets tcpInSegs tcpOutSegs tcpRetransSegs tcpInErrs
tcpOutRsts
udpInDatagrams udpNoPorts udpInErrors udpOutDatagrams
hrDeviceErrors hrStorageAllocationFailures
ssCpuRawUser ssCpuRawNice ssCpuRawSystem ssCpuRawIdle ssCpuRawWait ssCpuRawKernel ssCpuRawInterrupt
ssCpuRawSoftIRQ ssCpuRawSteal ssCpuRawGuest ssCpuRawGuestNice ssIORawSent ssIORawReceived ssRawInterrupts
ssRawContexts ssRawSwapIn ssRawSwapOut diskIONRead diskIONWritten diskIOReads diskIOWrites
"""
_COUNTER64 = """
ifHCInOctets ifHCInUcastPkts ifHCInMulticastPkts ifHCInBroadcastPkts ifHCOutOctets ifHCOutUcastPkts
ifHCOutMulticastPkts ifHCOutBroadcastPkts tcpHCInSegs tcpHCOutSegs udpHCInDatagrams udpHCOutDatagrams
diskIONReadX diskIONWrittenX
"""
_GAUGES = """
sysUpTime ifIndex ifType ifMtu ifSpeed ifHighSpeed ifAdminStatus ifOperStatus ifLastChange ifOutQLen
ifCounterDiscontinuityTime ipForwarding ipDefaultTTL ipReasmTimeout tcpCurrEstab tcpMaxConn
hrSystemUptime hrSystemNumUsers hrSystemProcesses hrMemorySize hrStorageSize hrStorageUsed hrProcessorLoad
ssCpuUser ssCpuSystem ssCpuIdle ssCpuNumCpus laLoad laLoadInt memTotalReal memAvailReal memTotalSwap
memAvailSwap memTotalFree memShared memBuffer memCached
"""

COUNTERS_32, COUNTERS_64, GAUGES = (frozenset(names.split()) for names in (_COUNTER32, _COUNTER64, _GAUGES))

BOOKKEEPING = frozenset(
    {"sysUpTime", "hrSystemUptime", "ifLastChange", "ifCounterDiscontinuityTime"}
    | {"ifIndex", "ifType", "ifMtu", "ifSpeed", "ifHighSpeed"}
)
"""These tell the time or the port, not its health. A rule learned on them would hold nowhere else."""

STATES = frozenset({"ifSpeed", "ifOperStatus", "ifAdminStatus"})
"""Quantities that have no mean and no usual level."""

SPELLING = {name.lower(): name for name in COUNTERS_32 | COUNTERS_64 | GAUGES}


def one_width(name: str) -> str:
    """`ifHCInOctets` and `ifInOctets` are one quantity, in any letter case. Other names are unchanged."""
    return SPELLING[name.lower()].replace("HC", "") if name.lower() in SPELLING else name
