const { execFileSync } = require("node:child_process");
const { join } = require("node:path");

/** What serverless.yml cannot say, so that a plain `serverless deploy` is all that is needed. */
module.exports = class DaskAutoscalerPlugin {
  constructor(serverless, options) {
    this.hooks = {
      initialize() {
        refuseUnknownParameters(serverless, options);
        const [command] = serverless.processedInput.commands;
        if (command === "package" || (command === "deploy" && !options.package)) {
          execFileSync(process.execPath, [join(__dirname, "../scripts/build-functions.mjs")], {
            stdio: "inherit",
          });
        }
      },
      "after:aws:package:finalize:mergeCustomProviderResources"() {
        const { Resources, Parameters } = serverless.service.provider.compiledCloudFormationTemplate;
        admitAccounts(Resources, Parameters.AllowedRoles.Default);
        // Setup can switch to NAT. osls leaves a false out, and Lambda may then keep the true.
        if (Parameters.SavedSettings.Default)
          Resources.ReconcileLambdaFunction.Properties.VpcConfig.Ipv6AllowedForDualStack ??= false;
        Resources.Guard.DependsOn = Object.keys(Resources).filter(
          (id) => id !== "Guard" && !Resources[id].Condition,
        );
        for (const resource of Object.values(Resources)) {
          dropImpliedDependencies(resource);
          dropUnsetVariables(resource);
        }
      },
      "before:aws:deploy:deploy:createStack": () => refuseToLoseSavedSettings(serverless),
    };
  }
};

/** Without them, a deployment with no NAT gateway would be cut off. Every deploy may read its own stack. */
async function refuseToLoseSavedSettings(serverless) {
  const provider = serverless.getProvider("aws");
  const { Parameters } = serverless.service.provider.compiledCloudFormationTemplate;
  // Only osls is known to lend a plugin its credentials in this way.
  if (Parameters.SavedSettings.Default || !provider.getAwsSdkV3Config) return;
  const { CloudFormationClient, DescribeStacksCommand } = require("@aws-sdk/client-cloudformation");
  const client = new CloudFormationClient(await provider.getAwsSdkV3Config());
  // osls makes the same call next, and deals with a failure.
  const { Stacks = [] } = await client
    .send(new DescribeStacksCommand({ StackName: provider.naming.getStackName() }))
    .catch(() => ({}));
  const saved = Stacks[0]?.Outputs?.find(({ OutputKey }) => OutputKey === "SavedSettings");
  if (saved) {
    throw new serverless.classes.Error(
      `This deploy would lose the settings that setup saved in ${saved.OutputValue}. Use "npm run deploy", with the right to ssm:GetParameter on that, or "npm run setup".`,
    );
  }
}

/** Lets the accounts of the allowed roles forward spot notices and read environments. CloudFormation cannot map a list. */
function admitAccounts({ NoticeBus: bus, EnvironmentBucketPolicy: bucket }, allowedRoles) {
  const accounts = [...new Set(allowedRoles.match(/arn:[\w-]+:iam::\d{12}:/g))];
  if (accounts.length === 0) return;
  const statement = {
    Sid: "ForwardSpotNotices",
    Effect: "Allow",
    Principal: { AWS: accounts.map((account) => `${account}root`) },
    Action: "events:PutEvents",
    Resource: {
      "Fn::Sub": `arn:\${AWS::Partition}:events:\${AWS::Region}:\${AWS::AccountId}:event-bus/\${DeploymentName}`,
    },
  };
  bus.Properties.Policy = { Version: "2012-10-17", Statement: [statement] };
  bucket.Properties.PolicyDocument.Statement.push({
    ...statement,
    Sid: "ReadEnvironments",
    Action: "s3:GetObject",
    Resource: { "Fn::Sub": `arn:\${AWS::Partition}:s3:::\${EnvironmentBucket}/*` },
  });
}

/** A reference is already a dependency, and cfn-lint objects to hearing it twice. */
function dropImpliedDependencies(resource) {
  const properties = JSON.stringify(resource.Properties ?? {});
  const isImplied = (id) => new RegExp(`"(Ref":|Fn::GetAtt":\\[)"${id}"`).test(properties);
  if (resource.DependsOn) resource.DependsOn = [resource.DependsOn].flat().filter((id) => !isImplied(id));
}

/** Their names alone would take a quarter of Lambda's 4 KB. */
function dropUnsetVariables({ Properties }) {
  const environment = Properties?.Environment;
  if (!environment) return;
  const set = Object.entries(environment.Variables).filter(([, value]) => value !== "");
  environment.Variables = Object.fromEntries(set);
}

/** A misspelt limit would otherwise be no limit. */
function refuseUnknownParameters(serverless, options) {
  const { default: defaults, ...stages } = serverless.configurationInput.params;
  const given = [
    ...Object.values(stages).flatMap(Object.keys),
    ...(options.param ?? []).map((pair) => pair.split("=")[0]),
  ];
  const unknown = given.filter((name) => !Object.hasOwn(defaults, name));
  if (unknown.length > 0) {
    throw new serverless.classes.Error(
      `${unknown.join(", ")}: not a stage parameter; serverless.yml lists them under params.default`,
    );
  }
}
