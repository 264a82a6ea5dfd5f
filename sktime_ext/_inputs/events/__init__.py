"""The parts of event logs besides their times: attributes, graphs and waits."""
