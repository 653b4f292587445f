import hdsbench
import hdsbench_example


def test_plugin_passes_contract_checks():
    hdsbench.check(hdsbench_example)
