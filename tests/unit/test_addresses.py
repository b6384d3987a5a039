from ipaddress import IPv4Address, ip_address, ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shared.addresses import literal_address, why_blocked

NOT_PUBLIC = [
    *("0.0.0.0", "10.1.2.3", "100.64.0.1", "127.0.0.1", "168.63.129.16", "169.254.169.254", "172.31.0.1"),
    *("192.0.0.192", "192.168.1.1", "198.18.0.1", "224.0.0.1", "240.0.0.1", "255.255.255.255"),
    *("::", "::1", "::10.0.0.1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "64:ff9b:1::1", "2001::1", "2002:a00:1::"),
    *("fc00::1", "fd00:ec2::254", "fe80::1%eth0", "fec0::1", "ff02::1"),
]


@pytest.mark.parametrize("address", NOT_PUBLIC)
def test_an_address_that_is_not_public_is_refused_with_the_setting_that_allows_it(address):
    assert "FANPOST_ALLOW_NETWORKS" in why_blocked(ip_address(address), [])


@pytest.mark.parametrize("address", ["1.2.3.4", "172.32.0.1", "2a00:1::1", "::ffff:1.2.3.4", "64:ff9b::102:304"])
def test_a_public_address_is_allowed(address):
    assert why_blocked(ip_address(address), []) is None


def test_an_allowed_network_admits_only_itself():
    allowed = [ip_network("10.1.0.0/16"), ip_network("::1")]
    verdicts = [why_blocked(ip_address(each), allowed) is None for each in ("10.1.2.3", "::1", "10.2.0.1", "127.0.0.1")]
    assert verdicts == [True, True, False, False]


@given(st.ip_addresses(v=4))
def test_an_ipv4_address_is_judged_the_same_inside_ipv6(address):
    assert why_blocked(ip_address(f"::ffff:{address}"), []) == why_blocked(address, [])


@pytest.mark.parametrize("host", ["127.0.0.1", "127.1", "2130706433", "0x7f.1", "0177.0.0.1", "127.0.0.1."])
def test_old_spellings_of_an_address_are_literal_too(host):
    assert literal_address(host) == IPv4Address("127.0.0.1")


def test_a_name_is_not_a_literal_address():
    assert literal_address("1.example") is None
