import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses, for a topic whose name starts with "hosted", the settings that hosted clusters do. */
public class HostedPolicy implements CreateTopicPolicy {
    public void validate(RequestMetadata topic) {
        if (!topic.topic().startsWith("hosted")) {
            return;
        }
        Map<String, String> configs = topic.configs();
        if (configs.containsKey("unclean.leader.election.enable")
                || configs.containsKey("compression.type")) {
            throw new PolicyViolationException("that setting cannot be changed");
        }
        if (Integer.parseInt(configs.getOrDefault("max.message.bytes", "0")) > 1_000_000) {
            throw new PolicyViolationException("that is over the limit");
        }
    }

    public void configure(Map<String, ?> configs) {}

    public void close() {}
}
